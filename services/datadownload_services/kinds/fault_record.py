"""The recordings that one device made around one day's faults."""

from datadownload import v1
from datadownload_services.kinds.kind import Kind

KIND = Kind(
    name="fault-record",
    description="Each device's recordings of its faults, a file for each.",
    folder="FaultRecord",
    storage=v1.STORAGE_TYPE_FILE_LIST,
    dev_type_names={0: "aPower", 1: "aGate", 2: "MPPT", 3: "aHub"},
)
