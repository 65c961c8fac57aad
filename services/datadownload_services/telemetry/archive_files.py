"""An archive file: payloads and nothing else, with their times and offsets in a file beside it.

Every call blocks.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from types import TracebackType
from typing import IO, Self
from urllib.parse import quote

from datadownload.errors import DataLoss
from datadownload_services.runtime.ids import new_token
from datadownload_services.runtime.objects.s3 import CHUNK_SIZE
from datadownload_services.telemetry.spans import Span
from datadownload_services.telemetry.store.manifest import ArchiveFile
from datadownload_services.telemetry.store.messages import Payload

_INDEX_HEADER = b"receivedAt,offset,size,messageId,redelivered\n"
_DRAFT = ".draft"
_MAX_NAME = 120


def safe_name(device_id: str) -> str:
    """One harmless name on any disk, and another for every id."""
    name = quote(device_id, safe="").replace(".", "%2E").replace("~", "%7E")
    if len(name) <= _MAX_NAME:
        return name
    return f"{name[: _MAX_NAME - 17]}~{hashlib.sha256(device_id.encode()).hexdigest()[:16]}"


def file_name(device_id: str, start: datetime, end: datetime, *, exact: bool = False) -> str:
    form = "%Y%m%dT%H%M%S.%fZ" if exact else "%Y%m%dT%H%M%SZ"
    return f"device_{safe_name(device_id)}_{start:{form}}_{end:{form}}.txt"


def day_folder(device_id: str, moment: datetime) -> str:
    return f"{safe_name(device_id)}/{moment.date()}"


class Draft:
    """Both files of one device and day, under temporary names."""

    def __init__(self, root: Path, device_id: str, day: datetime) -> None:
        self._root = root
        self._device_id = device_id
        self._folder = day_folder(device_id, day)
        folder = root / self._folder
        # Not `parents`: a share that is not mounted must not be made anew.
        for each in (folder.parent, folder):
            each.mkdir(exist_ok=True)
        for abandoned in folder.glob(f"*{_DRAFT}"):
            abandoned.unlink(missing_ok=True)
        self._data, self._index = ((folder / f"{new_token()}{_DRAFT}").open("xb") for _ in "12")
        self._sha256, self._index_sha256 = hashlib.sha256(), hashlib.sha256(_INDEX_HEADER)
        self._index.write(_INDEX_HEADER)
        self._times: list[datetime] = []
        self._size = self._count = 0

    def add(self, rows: Iterable[Payload]) -> None:
        for row in rows:
            payload, moment = checked_payload(row), row.received_at
            time = moment.isoformat(timespec="microseconds").replace("+00:00", "Z")
            cells = time, self._size, len(payload), row.id, int(row.redelivered)
            line = f"{','.join(map(str, cells))}\n".encode()
            self._data.write(payload)
            self._sha256.update(payload)
            self._index.write(line)
            self._index_sha256.update(line)
            self._times[1:] = [moment]
            self._size, self._count = self._size + len(payload), self._count + 1

    def described(self, *, exact_name: bool) -> ArchiveFile:
        first, last = self._times[0], self._times[-1]
        path = f"{self._folder}/{file_name(self._device_id, first, last, exact=exact_name)}"
        digests = self._sha256.digest(), self._index_sha256.digest()
        return ArchiveFile(self._device_id, first, last, path, self._size, *digests, self._count)

    def put_in_place(self, file: ArchiveFile) -> None:
        for draft, path in ((self._index, file.index_path), (self._data, file.path)):
            draft.flush()
            os.fsync(draft.fileno())
            if hasattr(os, "posix_fadvise"):
                # So that reading it back asks the disk, and not the cache.
                os.posix_fadvise(draft.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            Path(draft.name).replace(self._root / path)
        folder = self._root / self._folder
        for each in (folder, folder.parent, self._root):
            descriptor = os.open(each, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        for draft in (self._data, self._index):
            Path(draft.name).unlink(missing_ok=True)
        with self._data, self._index:
            pass


def checked_payload(row: Payload) -> bytes:
    if hashlib.sha256(row.data).digest() != row.sha256:
        raise DataLoss(f"the stored message {row.id} does not match its checksum")
    return row.data


@contextmanager
def opened(root: Path, file: ArchiveFile, path: str) -> Iterator[IO[bytes]]:
    try:
        with (root / path).open("rb") as stream:
            yield stream
    except OSError as error:
        raise file.damage(f"cannot be read ({error.strerror})") from None


def offsets_of(root: Path, file: ArchiveFile, span: Span) -> range:
    """Where in the file the messages of a span lie. It checks the whole index."""
    bounds = [
        moment.isoformat(timespec="microseconds")[:26].encode() for moment in (span.start, span.end)
    ]
    found: list[bytes] = []
    sha256 = hashlib.sha256()
    with opened(root, file, file.index_path) as index:
        sha256.update(index.readline(len(_INDEX_HEADER)))
        while line := index.readline(200):
            sha256.update(line)
            # These times sort as text.
            while len(found) < 2 and line[:26] >= bounds[len(found)]:
                found.append(line)
    if sha256.digest() != file.index_sha256:
        raise file.damage("has a damaged index")
    start, end, *_ = *(int(line.split(b",")[1]) for line in found), file.size, file.size
    return range(start, end)


def checked_blocks(root: Path, file: ArchiveFile, part: range) -> Iterator[bytes]:
    """The part, from one pass over the whole file. Only the end of the pass shows damage."""
    sha256 = hashlib.sha256()
    with opened(root, file, file.path) as stream:
        for start, end in ((0, part.start), (part.start, part.stop), (part.stop, file.size)):
            for position in range(start, end, CHUNK_SIZE):
                sha256.update(block := stream.read(min(CHUNK_SIZE, end - position)))
                yield block if position in part else b""
        if stream.read(1) or sha256.digest() != file.sha256:
            raise file.damage("does not match its checksum")
