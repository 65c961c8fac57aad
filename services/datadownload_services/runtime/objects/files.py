"""Sends a file, or a range of it, as a stream of FileChunk."""

import asyncio
import mimetypes
import os
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from pathlib import PurePosixPath
from typing import IO

from datadownload import v1
from datadownload.errors import InvalidArgument, OutOfRange
from datadownload_services.runtime.objects.s3 import CHUNK_SIZE

FileStream = AsyncGenerator[v1.FileChunk, None]
# From an offset and a length to those bytes.
RangeReader = Callable[[int, int], AsyncGenerator[bytes, None]]

# The built-in table alone, so that the answer does not depend on the machine.
_MEDIA_TYPES = mimetypes.MimeTypes()
_MEDIA_TYPES.add_type("text/plain", ".log")
_MEDIA_TYPES.add_type("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", ".xlsx")


def media_type(name: str) -> str:
    guessed, compression = _MEDIA_TYPES.guess_type("file" + PurePosixPath(name).suffix.lower())
    if compression == "gzip":
        return "application/gzip"
    return guessed if guessed and not compression else "application/octet-stream"


def chosen_range(read: v1.ReadOptions, size: int, sha256: str) -> v1.ByteRange | None:
    """The part of a file to send, or None for all of it."""
    if not read.HasField("range") or read.if_sha256 not in ("", sha256):
        return None
    if read.range.length < 0:
        raise InvalidArgument.of("read.range.length", "must not be negative")
    offset = read.range.offset if read.range.offset >= 0 else max(size + read.range.offset, 0)
    if offset >= size:
        raise OutOfRange(f"the file has only {size} bytes", metadata={"size": str(size)})
    return v1.ByteRange(offset=offset, length=min(read.range.length or size, size - offset))


async def send_file(info: v1.FileInfo, read: v1.ReadOptions, reader: RangeReader) -> FileStream:
    """The first chunk waits for data, so a file that cannot be read fails before it."""
    offset, length = 0, info.size
    first = v1.FileChunk(info=info)
    first.info.media_type = media_type(info.name)
    if part := chosen_range(read, info.size, info.sha256):
        first.info.range.CopyFrom(part)
        offset, length = part.offset, part.length
    if read.info_only:
        yield first
        return
    async with aclosing(reader(offset, length)) as chunks:
        first.data = await anext(chunks, b"")
        yield first
        del first
        async for data in chunks:
            yield v1.FileChunk(data=data)


async def read_local(file: IO[bytes], offset: int, length: int) -> AsyncGenerator[bytes, None]:
    """A RangeReader over an open, flushed file."""
    end = offset + length
    for start in range(offset, end, CHUNK_SIZE):
        yield await asyncio.to_thread(os.pread, file.fileno(), min(CHUNK_SIZE, end - start), start)


async def read_bytes(data: bytes, offset: int, length: int) -> AsyncGenerator[bytes, None]:
    """A RangeReader over a file in memory."""
    end = offset + length
    for start in range(offset, end, CHUNK_SIZE):
        yield data[start : min(start + CHUNK_SIZE, end)]
