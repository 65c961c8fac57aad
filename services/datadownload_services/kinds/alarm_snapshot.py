"""The file of readings that a site kept around one day's alarms."""

from datadownload import v1
from datadownload_services.kinds.kind import Kind

KIND = Kind(
    name="alarm-snapshot",
    description="The readings around the day's alarms, as the upstream's own file.",
    folder="AlarmSnapshot",
    storage=v1.STORAGE_TYPE_FILE,
)
