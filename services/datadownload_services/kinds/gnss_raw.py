"""The bytes that one GNSS terminal published in one UTC day."""

from datadownload import v1
from datadownload_services.kinds.kind import Kind

KIND = Kind(
    name="gnss-raw",
    description="A GNSS terminal's NMEA and RTCM data, byte for byte. Name terminals as the sites.",
    folder="GnssRaw",
    storage=v1.STORAGE_TYPE_FILE,
    of_terminals=True,
    restricted=True,
)
