"""The binary records of a ZIP file, as PKWARE's APPNOTE lays them out."""

import struct
from dataclasses import dataclass
from datetime import datetime

ZIP64_FROM = 0xFFFF_FFFF
"""Sizes and offsets from here up need ZIP64: the value itself means "see the ZIP64 field"."""
ZIP64_LOCAL_EXTRA_SIZE = 20

_ZIP64_COUNT_FROM = 0xFFFF
_LONGEST_NAME = 0xFFFF
_VERSION = 20
_ZIP64_VERSION = 45
_AES_VERSION = 51
# Info-ZIP converts names from a DOS code page, despite the UTF-8 flag, unless the host is Unix.
_MADE_BY_UNIX = 3 << 8 | _ZIP64_VERSION
_REGULAR_FILE = 0o100644 << 16
_ENCRYPTED_FLAG = 1
_DESCRIPTOR_FLAG = 1 << 3
_UTF8_FLAG = 1 << 11
_STORED = 0
_DEFLATED = 8
_AES = 99


def dos_timestamp(moment: datetime) -> int:
    """The moment's own wall-clock fields, held within the years that ZIP can express."""
    fields = moment.timetuple()[:6]
    year, month, day, hour, minute, second = min(
        max(fields, (1980, 1, 1, 0, 0, 0)), (2107, 12, 31, 23, 59, 59)
    )
    return (year - 1980) << 25 | month << 21 | day << 16 | hour << 11 | minute << 5 | second // 2


@dataclass(frozen=True)
class Entry:
    name: bytes
    timestamp: int
    offset: int
    deflated: bool
    size: int
    packed_size: int
    crc32: int
    has_descriptor: bool = False
    """The checksum and sizes follow the data, instead of standing in the local header."""
    encrypted: bool = False
    """With AES-256 as AE-2, whose `crc32` is 0."""

    def __post_init__(self) -> None:
        if not 0 < len(self.name) <= _LONGEST_NAME:
            raise ValueError(
                f"a path in a ZIP takes 1 to {_LONGEST_NAME:,} bytes, not {len(self.name):,}"
            )

    @property
    def is_large(self) -> bool:
        return max(self.size, self.packed_size) >= ZIP64_FROM

    def local_header(self, extra: bytes = b"") -> bytes:
        extra += self._aes_extra
        crc32, packed_size, size = (
            (0, 0, 0) if self.has_descriptor else (self.crc32, self.packed_size, self.size)
        )
        if self.is_large:
            extra = _zip64_extra([size, packed_size]) + extra
            packed_size = size = ZIP64_FROM
        fields = self._shared_fields(crc32, packed_size, size, extra)
        return b"PK\3\4" + fields + self.name + extra

    def descriptor(self) -> bytes:
        layout = "<IQQ" if self.is_large else "<III"
        return b"PK\7\x08" + struct.pack(layout, self.crc32, self.packed_size, self.size)

    def central_header(self) -> bytes:
        size, packed_size, offset, extra = self.size, self.packed_size, self.offset, self._aes_extra
        if self._needs_zip64:
            # All three move together: Info-ZIP misreads a partial field that follows a member
            # of exactly 0xFFFFFFFF bytes.
            extra = _zip64_extra([size, packed_size, offset]) + extra
            size = packed_size = offset = ZIP64_FROM
        return (
            struct.pack("<4sH", b"PK\1\2", _MADE_BY_UNIX)
            + self._shared_fields(self.crc32, packed_size, size, extra)
            + struct.pack("<HHHII", 0, 0, 0, _REGULAR_FILE, offset)
            + self.name
            + extra
        )

    @property
    def _needs_zip64(self) -> bool:
        return self.is_large or self.offset >= ZIP64_FROM

    @property
    def _compression(self) -> int:
        return _DEFLATED if self.deflated else _STORED

    @property
    def _aes_extra(self) -> bytes:
        """Its id and size; AE-2, the vendor, and the strength that means 256 bits."""
        if not self.encrypted:
            return b""
        return struct.pack("<HHH2sBH", 0x9901, 7, 2, b"AE", 3, self._compression)

    def _shared_fields(self, crc32: int, packed_size: int, size: int, extra: bytes) -> bytes:
        plain_version = _ZIP64_VERSION if self._needs_zip64 else _VERSION
        return struct.pack(
            "<HHHIIIIHH",
            _AES_VERSION if self.encrypted else plain_version,
            _UTF8_FLAG | _DESCRIPTOR_FLAG * self.has_descriptor | _ENCRYPTED_FLAG * self.encrypted,
            _AES if self.encrypted else self._compression,
            self.timestamp,
            crc32,
            packed_size,
            size,
            len(self.name),
            len(extra),
        )


def end_records(*, count: int, offset: int, size: int) -> bytes:
    """What follows a central directory of `count` entries and `size` bytes at `offset`."""
    short_count = min(count, _ZIP64_COUNT_FROM)
    end = b"PK\5\6" + struct.pack(
        "<HHHHIIH",
        0,
        0,
        short_count,
        short_count,
        min(size, ZIP64_FROM),
        min(offset, ZIP64_FROM),
        0,
    )
    if count < _ZIP64_COUNT_FROM and max(offset, size) < ZIP64_FROM:
        return end
    body = struct.pack("<HHIIQQQQ", _MADE_BY_UNIX, _ZIP64_VERSION, 0, 0, count, count, size, offset)
    zip64_end = b"PK\6\6" + struct.pack("<Q", len(body)) + body
    locator = b"PK\6\7" + struct.pack("<IQI", 0, offset + size, 1)
    return zip64_end + locator + end


def _zip64_extra(values: list[int]) -> bytes:
    return struct.pack(f"<HH{len(values)}Q", 1, 8 * len(values), *values)
