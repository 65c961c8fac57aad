"""A package's ZIP as it streams to the object store."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial

from datadownload_services.formats.zip_writer import ZipWriter, is_compressed
from datadownload_services.runtime.objects.checksums import Checksums
from datadownload_services.runtime.objects.object_writer import ObjectWriter
from datadownload_services.runtime.objects.s3 import CHUNK_SIZE
from datadownload_services.runtime.threads import from_thread, in_thread


class Archive:
    """Runs the writer's calls in a thread, many at a time, since each hop has a cost."""

    def __init__(self, writer: ZipWriter, output: list[bytes], upload: ObjectWriter) -> None:
        self._writer = writer
        self._output = output
        self._upload = upload
        self._calls: list[Callable[[], None]] = []
        self._gathered = 0

    def begin(self, path: str, size: int, crc32: int) -> None:
        compress = not is_compressed(path)
        self._calls.append(
            partial(self._writer.begin, path, size=size, crc32=crc32, compress=compress)
        )

    async def write(self, data: bytes) -> None:
        self._calls.append(partial(self._writer.write, data))
        self._gathered += len(data)
        if self._gathered >= CHUNK_SIZE:
            await self._flush()

    def end(self) -> None:
        self._calls.append(self._writer.end)

    async def add(self, path: str, pieces: Callable[[], Iterator[bytes]]) -> None:
        """Goes through the pieces twice, to sum them and to write them."""
        sums = await in_thread(partial(Checksums.of, pieces()))
        self.begin(path, sums.size, sums.crc32)
        async for piece in from_thread(pieces()):
            await self.write(piece)
        self.end()

    async def finish(self) -> None:
        await self._flush()
        async for _ in from_thread(True for _ in self._writer.finish()):
            await self._flush()
        await self._upload.finish()
        await self._upload.confirm_size()

    async def _flush(self) -> None:
        calls, self._calls, self._gathered = self._calls, [], 0

        def run() -> bytes:
            for call in calls:
                call()
            return b"".join(self._output)

        data = await in_thread(run)
        self._output.clear()
        await self._upload.write(data)


@contextmanager
def new_archive(upload: ObjectWriter, modified: datetime, password: str = "") -> Iterator[Archive]:
    output: list[bytes] = []
    with ZipWriter(output.append, modified, password) as writer:
        yield Archive(writer, output, upload)
