"""Uploads a stream of unknown length, sending parts while the next one fills."""

import asyncio
import base64
import hashlib
from collections import deque
from xml.sax.saxutils import escape

from datadownload.errors import DataLoss
from datadownload_services.runtime.objects.checksums import Checksums
from datadownload_services.runtime.objects.s3 import CHUNK_SIZE, ObjectStore
from datadownload_services.runtime.threads import in_thread_if

# Parts grow by this much after each thousand, so that S3's 10,000 parts hold 429 GiB.
PART_SIZE = 8 * CHUNK_SIZE
_PARTS_IN_FLIGHT = 2


class ObjectWriter:
    def __init__(self, store: ObjectStore, key: str) -> None:
        self.key = key
        self.checksums = Checksums()
        # Whether anything was sent to the store, even in vain.
        self.has_begun = False
        self._store = store
        self._buffer: list[bytes] = []
        self._buffered = 0
        self._upload_id = ""
        # By the number of the part, from 1. Empty while it is on its way.
        self._etags: dict[int, str] = {}
        self._sending: deque[asyncio.Task[None]] = deque()

    async def write(self, data: bytes) -> None:
        self._buffer.append(data)
        self._buffered += len(data)
        if self._buffered >= PART_SIZE * (1 + len(self._etags) // 1000):
            await self._start_part()

    async def finish(self) -> None:
        self.has_begun = True
        if not self._upload_id:
            await self._put(await self._take())
            return
        if self._buffered:
            await self._start_part()
        await self.settle()
        parts = "".join(
            f"<Part><PartNumber>{number}</PartNumber><ETag>{escape(etag)}</ETag></Part>"
            for number, etag in self._etags.items()
        )
        listing = f"<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>".encode()
        await self._store.send("POST", self.key, listing, uploadId=self._upload_id)

    async def confirm_size(self) -> None:
        if await self._store.size(self.key) != self.checksums.size:
            raise DataLoss("the object store holds another size than was sent")

    async def settle(self) -> None:
        """Wait for every part that is on its way, even if one fails."""
        sending, self._sending = self._sending, deque()
        for outcome in await asyncio.gather(*sending, return_exceptions=True):
            if outcome is not None:
                raise outcome

    async def _start_part(self) -> None:
        self.has_begun = True
        if not self._upload_id:
            begun = await self._store.send("POST", self.key, uploads="")
            self._upload_id = begun.text_of("UploadId")
        data = await self._take()
        if len(self._sending) >= _PARTS_IN_FLIGHT:
            await self._sending.popleft()
        self._etags[number := len(self._etags) + 1] = ""
        self._sending.append(asyncio.create_task(self._send_part(number, data)))

    async def _take(self) -> bytes:
        def take() -> bytes:
            data, self._buffer, self._buffered = b"".join(self._buffer), [], 0
            self.checksums.update(data)
            return data

        return await in_thread_if(self._buffered > CHUNK_SIZE, take)

    async def _send_part(self, number: int, data: bytes) -> None:
        self._etags[number] = await self._put(
            data, partNumber=str(number), uploadId=self._upload_id
        )

    async def _put(self, data: bytes, **query: str) -> str:
        """The store checks what it receives against this MD5."""
        md5 = await in_thread_if(
            len(data) > CHUNK_SIZE, lambda: hashlib.md5(data, usedforsecurity=False).digest()
        )
        digest = base64.b64encode(md5).decode()
        return (await self._store.send("PUT", self.key, data, digest, **query)).etag
