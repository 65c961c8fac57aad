"""A ZIP writer that is pushed data and never seeks."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from isal import isal_zlib

from datadownload_services.formats import zip_aes
from datadownload_services.formats.zip_records import (
    ZIP64_FROM,
    Entry,
    dos_timestamp,
    end_records,
)

_PIECE = 1 << 20
# Deflate may grow data a little. Just under 4 GiB, the header could not tell in advance whether
# the descriptor will be ZIP64, and streaming readers disagree on how to guess; so those are stored.
_AMBIGUOUS_SIZES = range(ZIP64_FROM - ZIP64_FROM // 64, ZIP64_FROM + 1)
_COMPRESSED_SUFFIXES = (
    *(".7z", ".br", ".bz2", ".gz", ".lz4", ".lzma", ".rar", ".tbz2", ".tgz", ".txz", ".xz"),
    *(".zip", ".zst", ".docx", ".jar", ".kmz", ".ods", ".parquet", ".pptx", ".xlsx"),
    *(".avif", ".gif", ".heic", ".jpeg", ".jpg", ".mkv", ".mov", ".mp3", ".mp4", ".png", ".webp"),
)


class ZipMismatch(Exception):
    """A member's data differs from the size or checksum that was announced for it."""


def is_compressed(name: str) -> bool:
    """Whether the extension says that deflating the file would gain nothing."""
    return name.lower().endswith(_COMPRESSED_SUFFIXES)


@dataclass
class _OpenMember:
    entry: Entry
    announced_crc32: int
    deflater: "isal_zlib.Compress | None"
    cipher: zip_aes.MemberCipher | None
    data_offset: int
    size: int = 0
    crc32: int = 0


class ZipWriter:
    """Call `begin`, `write` and `end` for each member, then exhaust `finish`.

    Every member is dated with the wall-clock time of `modified`. Leaving the context only releases
    a temporary file, so a writer that failed never produces something that looks like a whole ZIP.
    A password encrypts the members' data, but not their names.
    """

    def __init__(
        self, write: Callable[[bytes], object], modified: datetime, password: str = ""
    ) -> None:
        self._write = write
        self._password = password
        self._timestamp = dos_timestamp(modified)
        self._directory = tempfile.SpooledTemporaryFile(_PIECE)  # noqa: SIM115 - see __exit__
        self._member: _OpenMember | None = None
        self._offset = 0
        self._count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._directory.close()

    def begin(self, name: str, *, size: int, crc32: int, compress: bool) -> None:
        """Start a member. `size` and `crc32` describe its data before compression."""
        self._require_no_member()
        deflated = compress and size > 0 and size not in _AMBIGUOUS_SIZES
        cipher = zip_aes.MemberCipher(self._password) if self._password else None
        entry = Entry(
            name=name.encode(),
            timestamp=self._timestamp,
            offset=self._offset,
            deflated=deflated,
            size=size,
            packed_size=0 if deflated else size + (zip_aes.OVERHEAD if cipher else 0),
            crc32=0 if cipher else crc32,
            # Java's streaming reader refuses a stored member that has a descriptor.
            has_descriptor=deflated,
            encrypted=cipher is not None,
        )
        self._emit(entry.local_header())
        deflater = isal_zlib.compressobj(1, wbits=-isal_zlib.MAX_WBITS) if deflated else None
        self._member = _OpenMember(entry, crc32, deflater, cipher, self._offset)
        if cipher:
            self._emit(cipher.header)

    def write(self, data: bytes) -> None:
        member = self._require_member()
        member.size += len(data)
        member.crc32 = isal_zlib.crc32(data, member.crc32)
        self._emit_packed(member, member.deflater.compress(data) if member.deflater else data)

    def end(self) -> None:
        """Close the member. After a `ZipMismatch` the ZIP cannot be continued or finished."""
        member = self._require_member()
        entry, crc32 = member.entry, member.announced_crc32
        if (member.size, member.crc32) != (entry.size, crc32):
            raise ZipMismatch(
                f"{entry.name.decode()} should have {entry.size:,} bytes with CRC-32 "
                f"{crc32:08x}, but has {member.size:,} bytes with CRC-32 {member.crc32:08x}"
            )
        if member.deflater:
            self._emit_packed(member, member.deflater.flush())
        if member.cipher:
            self._emit(member.cipher.trailer())
        if entry.has_descriptor:
            entry = replace(entry, packed_size=self._offset - member.data_offset)
            self._emit(entry.descriptor())
        self._directory.write(entry.central_header())
        self._count += 1
        self._member = None

    def finish(self) -> Iterator[None]:
        """Write the central directory, yielding after each piece so that the caller can flush."""
        self._require_no_member()
        start = self._offset
        self._directory.seek(0)
        while piece := self._directory.read(_PIECE):
            self._emit(piece)
            yield
        self._emit(end_records(count=self._count, offset=start, size=self._offset - start))
        yield

    def _emit_packed(self, member: _OpenMember, data: bytes) -> None:
        self._emit(member.cipher.encrypt(data) if member.cipher else data)

    def _emit(self, data: bytes) -> None:
        if data:
            self._write(data)
            self._offset += len(data)

    def _require_member(self) -> _OpenMember:
        if self._member is None:
            raise RuntimeError("no ZIP member is open; call begin() first")
        return self._member

    def _require_no_member(self) -> None:
        if self._member is not None:
            raise RuntimeError(f"ZIP member {self._member.entry.name.decode()} has not ended")
