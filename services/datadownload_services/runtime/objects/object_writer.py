"""Uploads a stream of unknown length, sending parts while the next one fills."""

import asyncio
import base64
import hashlib
from collections import deque
from xml.sax.saxutils import escape

from datadownload.errors import DataLoss, FailedPrecondition
from datadownload_services.runtime.objects.checksums import Checksums
from datadownload_services.runtime.objects.s3 import CHUNK_SIZE, ObjectMissing, ObjectStore, Pieces
from datadownload_services.runtime.threads import in_thread_if

_MOST_PARTS = 10_000
_PARTS_IN_FLIGHT = 2


class ObjectWriter:
    def __init__(self, store: ObjectStore, key: str) -> None:
        self.key = key
        self.checksums = Checksums()
        # Whether anything was sent to the store, even in vain.
        self.has_begun = False
        self._store = store
        self._buffer: list[bytes | memoryview] = []
        self._buffered = 0
        self._upload_id = ""
        # By the number of the part, from 1. Empty while it is on its way.
        self._etags: dict[int, str] = {}
        self._sending: deque[asyncio.Task[None]] = deque()

    async def write(self, data: bytes) -> None:
        self._buffer.append(data)
        self._buffered += len(data)
        while self._buffered >= self._store.part_size:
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
        try:
            await self._store.send("POST", self.key, listing, uploadId=self._upload_id)
        except ObjectMissing:
            # An earlier attempt may have completed it, and lost its reply.
            await self.confirm_size()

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
        if len(self._etags) == _MOST_PARTS:
            most = _MOST_PARTS * self._store.part_size // 2**30
            raise FailedPrecondition(
                f"the file is larger than {most} GiB; an operator can raise s3.part_size_mib"
            )
        if not self._upload_id:
            begun = await self._store.send("POST", self.key, uploads="")
            self._upload_id = begun.text_of("UploadId")
        data = await self._take()
        if len(self._sending) >= _PARTS_IN_FLIGHT:
            await self._sending.popleft()
        self._etags[number := len(self._etags) + 1] = ""
        self._sending.append(asyncio.create_task(self._send_part(number, data)))

    async def _take(self) -> Pieces:
        """All parts but the last have one size, which Cloudflare R2 requires."""
        pieces, self._buffer, is_large = self._buffer, [], self._buffered > CHUNK_SIZE
        # Only the last piece can reach past the part.
        self._buffered = max(self._buffered - self._store.part_size, 0)
        if self._buffered:
            last = memoryview(pieces.pop())
            pieces.append(last[: -self._buffered])
            self._buffer = [last[-self._buffered :]]
        await in_thread_if(is_large, lambda: list(map(self.checksums.update, pieces)))
        return pieces

    async def _send_part(self, number: int, data: Pieces) -> None:
        self._etags[number] = await self._put(
            data, partNumber=str(number), uploadId=self._upload_id
        )

    async def _put(self, data: Pieces, **query: str) -> str:
        """The store checks what it receives against this MD5."""
        md5 = hashlib.md5(usedforsecurity=False)
        await in_thread_if(sum(map(len, data)) > CHUNK_SIZE, lambda: list(map(md5.update, data)))
        digest = base64.b64encode(md5.digest()).decode()
        return (await self._store.send("PUT", self.key, data, digest, **query)).headers["ETag"]
