"""A download on disk, which takes its real name only when it is whole."""

import asyncio
import hashlib
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from datadownload import v1
from datadownload.errors import InvalidArgument


def part_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.part")


def check_writable(output: Path) -> None:
    """Find out now, not after the wait, and leave nothing behind."""
    try:
        # Renaming onto a device such as /dev/null would replace the device.
        if output.exists() and not output.is_file():
            problem = "it is a folder" if output.is_dir() else "it is not a regular file"
        elif output.exists() and not os.access(output, os.W_OK):
            problem = "it is read-only"
        elif part_path(output).exists() and not part_path(output).is_file():
            problem = f"{part_path(output).name} is in the way"
        else:
            tempfile.TemporaryFile(dir=output.parent).close()
            return
    except OSError as error:
        problem = error.strerror or str(error)
    raise InvalidArgument.of("output", f"cannot write {output}: {problem}")


class PartFile:
    """`NAME.part` with its running hash. Bytes that an earlier run left in it are kept.

    One thread does all the disk work, in order, so a cancelled write cannot race the closing.
    """

    def __init__(self, output: Path) -> None:
        self.size = 0
        self.inherited = False
        self._output = output
        self._hash = hashlib.sha256()
        self._disk = ThreadPoolExecutor(1, "datadownload-disk")
        self._writing: asyncio.Future[None] | None = None

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(check_writable, self._output)
        try:
            await self._run(self._open)
        except asyncio.CancelledError:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        closing = self._disk.submit(self._close)
        self._disk.shutdown(wait=False)
        try:
            await self._settle()
        finally:
            await asyncio.shield(asyncio.wrap_future(closing))

    async def append(self, data: bytes) -> None:
        """Returns once the write has begun, so that the next chunk arrives meanwhile."""
        await self._settle()
        self._writing = asyncio.wrap_future(self._disk.submit(self._write, data))
        self.size += len(data)

    async def clear(self) -> None:
        await self._run(lambda: self._file.truncate(0))
        self.size, self.inherited, self._hash = 0, False, hashlib.sha256()

    async def matches(self, info: v1.FileInfo) -> bool:
        await self._settle()
        return self.size == info.size and self._hash.hexdigest() == info.sha256

    async def publish(self) -> None:
        await self._run(self._file.close)
        await self._run(lambda: part_path(self._output).replace(self._output))

    async def _run(self, step: Callable[[], object]) -> None:
        await self._settle()
        await asyncio.shield(asyncio.wrap_future(self._disk.submit(step)))

    async def _settle(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            await writing

    def _open(self) -> None:
        self._file = part_path(self._output).open("a+b")
        self._file.seek(0)
        self._hash = hashlib.file_digest(self._file, "sha256")
        self.size = self._file.tell()
        self.inherited = self.size > 0

    def _write(self, data: bytes) -> None:
        self._file.write(data)
        self._hash.update(data)

    def _close(self) -> None:
        if not self._file.closed:
            self._file.close()
            if not self.size:
                part_path(self._output).unlink(missing_ok=True)
