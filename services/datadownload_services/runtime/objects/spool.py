"""A body on disk, so that neither memory nor a lock depends on how slowly it arrives."""

import hashlib
import struct
import tempfile
from collections.abc import Iterator
from types import TracebackType
from typing import Self, TypeVar

from google.protobuf.message import Message

from datadownload import v1

M = TypeVar("M", bound=Message)

_LENGTH = struct.Struct("<I")
# A body up to this size costs less memory than the batch that it was made from.
_IN_MEMORY = 1024 * 1024


class BodyDigest:
    """Sums up a body as its parts go by. Sender and receiver compare their summaries."""

    def __init__(self) -> None:
        self._rows = 0
        self._size = 0
        self._sha256 = hashlib.sha256()

    def add(self, part: v1.BodyPart, rows: int = 0) -> None:
        if not part.HasField("file"):
            data = part.chunk if part.HasField("chunk") else part.SerializeToString()
            self._rows += rows
            self._size += len(data)
            self._sha256.update(data)

    @property
    def summary(self) -> v1.BodySummary:
        return v1.BodySummary(
            row_count=self._rows, size=self._size, sha256=self._sha256.hexdigest()
        )


class MessageFile:
    """Messages in a temporary file. Its calls block, so they belong in a thread."""

    def __init__(self) -> None:
        self.is_empty = True
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115

    def append(self, message: Message) -> None:
        data = message.SerializeToString()
        self._file.write(_LENGTH.pack(len(data)))
        self._file.write(data)
        self.is_empty = False

    def messages(self, kind: type[M]) -> Iterator[M]:
        self._file.seek(0)
        while prefix := self._file.read(_LENGTH.size):
            yield kind.FromString(self._file.read(*_LENGTH.unpack(prefix)))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._file.close()


class Spool(MessageFile):
    def __init__(self) -> None:
        super().__init__()
        self.digest = BodyDigest()

    def add(self, part: v1.BodyPart, rows: int = 0) -> None:
        self.digest.add(part, rows)
        self.append(part)

    def parts(self) -> Iterator[v1.BodyPart]:
        return self.messages(v1.BodyPart)
