"""A body that waits, so that neither memory nor a lock depends on how slowly it arrives."""

import hashlib
import struct
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import IO, Generic, Self, TypeVar

from google.protobuf.message import Message

from datadownload import v1
from datadownload_services.runtime.threads import in_thread_if

M = TypeVar("M", bound=Message)

_LENGTH = struct.Struct("<I")
_IN_MEMORY = 1024 * 1024


class BodyDigest:
    """Sums up a body as its parts go by. Sender and receiver compare their summaries."""

    def __init__(self) -> None:
        self._rows = 0
        self.size = 0
        self._sha256 = hashlib.sha256()

    def add(self, part: v1.BodyPart) -> None:
        if not part.HasField("file"):
            data = part.chunk if part.HasField("chunk") else part.SerializeToString()
            self._rows += part.rows.count
            self.size += len(data)
            self._sha256.update(data)

    @property
    def summary(self) -> v1.BodySummary:
        return v1.BodySummary(row_count=self._rows, size=self.size, sha256=self._sha256.hexdigest())


class MessageFile(Generic[M]):
    """Messages in memory while they are small, and then in a temporary file, whose calls block."""

    def __init__(self, kind: type[M]) -> None:
        self.size = 0
        self.is_empty = True
        self._kind = kind
        self._held: list[M] = []
        self._file: IO[bytes] | None = None

    @property
    def is_large(self) -> bool:
        return self.size > _IN_MEMORY

    def append(self, message: M) -> None:
        self._keep(message, message.ByteSize())

    def _keep(self, message: M, size: int) -> None:
        self._held.append(message)
        self.size, self.is_empty = self.size + size, False
        if self.is_large:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            for data in (held.SerializeToString() for held in self._held):
                self._file.writelines((_LENGTH.pack(len(data)), data))
            self._held.clear()

    def messages(self) -> Iterator[M]:
        yield from self._held
        if self._file:
            self._file.seek(0)
            while prefix := self._file.read(_LENGTH.size):
                yield self._kind.FromString(self._file.read(*_LENGTH.unpack(prefix)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._file:
            self._file.close()


class Spool(MessageFile[v1.BodyPart]):
    def __init__(self) -> None:
        super().__init__(v1.BodyPart)
        self.digest = BodyDigest()

    def append(self, message: v1.BodyPart) -> None:
        # Measuring a message costs as much as serialising it, which the digest has done.
        before = self.digest.size
        self.digest.add(message)
        self._keep(message, self.digest.size - before)

    async def add(self, part: v1.BodyPart) -> None:
        await in_thread_if(self.is_large, partial(self.append, part))
