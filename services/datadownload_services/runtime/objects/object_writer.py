"""Uploads a stream of unknown length, sending parts while the next one fills."""

import asyncio
from collections import deque
from functools import partial

from minio.datatypes import Part

from datadownload.errors import DataLoss
from datadownload_services.runtime.objects.checksums import Checksums
from datadownload_services.runtime.objects.s3 import CHUNK_SIZE, ObjectStore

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
        self._part_count = 0
        self._parts: list[Part] = []
        self._sending: deque[asyncio.Task[None]] = deque()

    async def write(self, data: bytes) -> None:
        self._buffer.append(data)
        self._buffered += len(data)
        if self._buffered >= PART_SIZE * (1 + self._part_count // 1000):
            await self._start_part()

    async def finish(self) -> None:
        self.has_begun = True
        client, bucket = self._store.client, self._store.bucket
        if not self._upload_id:
            await self._store.run(lambda: client._put_object(bucket, self.key, self._take()))
            return
        if self._buffered:
            await self._start_part()
        await self.settle()
        parts = sorted(self._parts, key=lambda part: part.part_number)
        await self._store.run(
            partial(client._complete_multipart_upload, bucket, self.key, self._upload_id, parts)
        )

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
        store, self.has_begun = self._store, True
        if not self._upload_id:
            self._upload_id = await store.run(
                partial(store.client._create_multipart_upload, store.bucket, self.key, {})
            )
        data = await store.run(self._take)
        if len(self._sending) >= _PARTS_IN_FLIGHT:
            await self._sending.popleft()
        self._part_count += 1
        send = partial(self._send_part, self._part_count, data)
        self._sending.append(asyncio.create_task(store.run(send)))

    def _take(self) -> bytes:
        data, self._buffer, self._buffered = b"".join(self._buffer), [], 0
        self.checksums.update(data)
        return data

    def _send_part(self, number: int, data: bytes) -> None:
        client, bucket = self._store.client, self._store.bucket
        etag = client._upload_part(bucket, self.key, data, None, self._upload_id, number)
        self._parts.append(Part(number, etag))
