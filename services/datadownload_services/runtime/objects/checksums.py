"""The running size and checksums of a stream of bytes."""

import hashlib
from collections.abc import Iterable
from typing import Self

from isal import isal_zlib


class Checksums:
    def __init__(self) -> None:
        self.size = 0
        self.crc32 = 0
        self._sha256 = hashlib.sha256()

    @classmethod
    def of(cls, pieces: Iterable[bytes]) -> Self:
        sums = cls()
        for piece in pieces:
            sums.update(piece)
        return sums

    def update(self, data: bytes | memoryview) -> None:
        self.size += len(data)
        self.crc32 = isal_zlib.crc32(data, self.crc32)
        self._sha256.update(data)

    @property
    def sha256(self) -> str:
        return self._sha256.hexdigest()
