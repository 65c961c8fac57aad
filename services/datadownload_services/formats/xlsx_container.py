"""The ZIP around a workbook's parts.

It seeks back to complete each header, because a part's size is not known in advance and
spreadsheet programs are particular about data descriptors and needless ZIP64 fields.
"""

import struct
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import BinaryIO

from isal import isal_zlib

from datadownload_services.formats.zip_records import (
    ZIP64_LOCAL_EXTRA_SIZE,
    Entry,
    dos_timestamp,
    end_records,
)

_TIMESTAMP = dos_timestamp(datetime.fromisoformat("1980-01-01"))
# Office's own padding field, the "growth hint", keeps room for a ZIP64 field.
_PADDING = struct.pack("<HHHH", 0xA220, ZIP64_LOCAL_EXTRA_SIZE - 4, 0xA028, 0).ljust(
    ZIP64_LOCAL_EXTRA_SIZE, b"\0"
)


class Container:
    def __init__(self, out: BinaryIO) -> None:
        self._out = out
        self._entries: list[Entry] = []

    def add(self, name: str, data: bytes) -> None:
        packed = isal_zlib.compress(data, 1, -isal_zlib.MAX_WBITS)
        entry = _entry(name, self._out.tell(), len(data), len(packed), isal_zlib.crc32(data))
        self._out.write(entry.local_header() + packed)
        self._entries.append(entry)

    def add_streamed(self, name: str, head: Callable[[], bytes], body: Iterable[bytes]) -> None:
        """Add a part whose head depends on its body.

        `head` is called before and after the body is read, and must keep its length.
        """
        offset = self._out.tell()
        self._out.write(_entry(name, offset, 0, 0, 0).local_header(_PADDING))
        data_offset = self._out.tell()
        self._out.write(_stored_blocks(head()))
        size, crc32 = self._deflate(body)
        end = self._out.tell()

        final_head = head()
        crc32 = isal_zlib.crc32_combine(isal_zlib.crc32(final_head), crc32, size)
        entry = _entry(name, offset, len(final_head) + size, end - data_offset, crc32)
        self._out.seek(offset)
        self._out.write(entry.local_header(b"" if entry.is_large else _PADDING))
        self._out.write(_stored_blocks(final_head))
        self._out.seek(end)
        self._entries.append(entry)

    def finish(self) -> None:
        directory = b"".join(entry.central_header() for entry in self._entries)
        end = end_records(count=len(self._entries), offset=self._out.tell(), size=len(directory))
        self._out.write(directory + end)

    def _deflate(self, chunks: Iterable[bytes]) -> tuple[int, int]:
        deflater = isal_zlib.compressobj(1, wbits=-isal_zlib.MAX_WBITS)
        size = crc32 = 0
        for chunk in chunks:
            size += len(chunk)
            crc32 = isal_zlib.crc32(chunk, crc32)
            self._out.write(deflater.compress(chunk))
        self._out.write(deflater.flush())
        return size, crc32


def _entry(name: str, offset: int, size: int, packed_size: int, crc32: int) -> Entry:
    return Entry(
        name=name.encode(),
        timestamp=_TIMESTAMP,
        offset=offset,
        deflated=True,
        size=size,
        packed_size=packed_size,
        crc32=crc32,
    )


def _stored_blocks(data: bytes) -> bytes:
    """Uncompressed, non-final deflate blocks (RFC 1951, 3.2.4), which any stream may follow."""
    pieces = (data[start : start + 0xFFFF] for start in range(0, len(data), 0xFFFF))
    return b"".join(struct.pack("<BHH", 0, len(p), len(p) ^ 0xFFFF) + p for p in pieces)
