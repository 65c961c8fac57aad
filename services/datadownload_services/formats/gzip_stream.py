"""Decompression of a gzip stream that tells damage apart from a failure of its source."""

import zlib
from typing import Protocol

from datadownload_services.formats.archive_errors import (
    ArchiveDamaged,
    ArchiveTooLarge,
    NotAnArchive,
)

_MAGIC = b"\x1f\x8b"
_INPUT_SIZE = 64 << 10
_GZIP_WBITS = 16 + zlib.MAX_WBITS


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class GzipStream:
    """Unpacks only as far as it is asked to, so that damage never hides what comes before it.

    That is why this uses zlib: isal decodes ahead, and drops good data when it meets bad.
    """

    def __init__(self, source: Readable, *, most_bytes: int) -> None:
        self._source = source
        self._room = most_bytes
        self._input = b""
        self._inflater = zlib.decompressobj(_GZIP_WBITS)
        if not self._at_gzip_header():
            raise NotAnArchive("the file is not a .tar.gz archive: it is not gzip-compressed")

    def read(self, size: int) -> bytes:
        """`size` bytes, or fewer only at an end whose checksum was right."""
        pieces = []
        while size and (piece := self.read_some(size)):
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)

    def read_some(self, most: int) -> bytes:
        """At least one byte, or none at an end whose checksum was right."""
        while not self._inflater.eof or self._start_next_gzip_member():
            if piece := self._inflate(most):
                return piece
            if not self._inflater.eof and not self._fill():
                raise ArchiveDamaged("the archive is damaged: it is cut short")
        return b""

    def _inflate(self, most: int) -> bytes:
        try:
            piece = self._inflater.decompress(self._input, most)
        except zlib.error as error:
            raise ArchiveDamaged(
                "the archive is damaged: its compressed data is corrupt"
            ) from error
        inflater = self._inflater
        self._input = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        self._room -= len(piece)
        if self._room < 0:
            raise ArchiveTooLarge(
                "the archive unpacks to more than the limit allows; download it whole instead"
            )
        return piece

    def _start_next_gzip_member(self) -> bool:
        # As in gzip itself, streams may be concatenated, and anything else at the end is padding.
        if not self._at_gzip_header():
            return False
        self._inflater = zlib.decompressobj(_GZIP_WBITS)
        return True

    def _at_gzip_header(self) -> bool:
        while len(self._input) < len(_MAGIC):
            if not self._fill():
                return False
        return self._input.startswith(_MAGIC)

    def _fill(self) -> bool:
        data = self._source.read(_INPUT_SIZE)
        self._input += data
        return bool(data)
