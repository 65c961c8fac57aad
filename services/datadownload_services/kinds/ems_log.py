"""One day of one of the energy management system's logs."""

from datadownload import v1
from datadownload_services.kinds.kind import Kind

KIND = Kind(
    name="ems-log",
    description="A log archive that the device uploads on request, which can take minutes.",
    folder="EmsLog",
    storage=v1.STORAGE_TYPE_FILE,
    sub_type_name="logType",
    sub_types=("EmsRunLog", "EmsBattLog", "EmsMonitorLog", "Ems4gLog", "EmsAwsLog", "EmsMainLog"),
)
