"""The object store. minio is synchronous, so its calls run in threads.

minio keeps its multipart calls private, and its public upload can be neither fed piece by piece
nor cleaned up after a crash. The version is pinned for that reason.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import TypeVar

import urllib3
from minio import Minio
from minio.datatypes import Part
from minio.error import InvalidResponseError, S3Error, ServerError
from pydantic import HttpUrl

from datadownload.errors import DataLoss, Unavailable
from datadownload_services.runtime.checksums import Checksums
from datadownload_services.runtime.settings import S3Settings, StartupError

T = TypeVar("T")

CHUNK_SIZE = 1024 * 1024
# With S3's 10,000 parts, an object can reach 156 GiB.
PART_SIZE = 16 * CHUNK_SIZE
_THREADS = 32


class ObjectMissing(Exception):
    pass


class ObjectStore:
    def __init__(
        self, settings: S3Settings, http: urllib3.PoolManager, threads: ThreadPoolExecutor
    ) -> None:
        self.bucket = settings.bucket
        self.client = _client(settings, settings.url, http)
        self._public_client = _client(settings, settings.public_url or settings.url, http)
        self._threads = threads

    async def run(self, call: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, call)
        except S3Error as error:
            if error.code in ("NoSuchKey", "NoSuchUpload"):
                raise ObjectMissing from None
            if error.code == "InvalidRange":
                raise DataLoss("a stored file is shorter than it should be") from None
            if error.response.status >= 500:
                raise Unavailable("the object store is failing") from error
            raise
        except (urllib3.exceptions.HTTPError, ServerError, InvalidResponseError) as error:
            raise Unavailable("the object store cannot be reached") from error

    async def read(self, key: str, offset: int, length: int) -> AsyncGenerator[bytes, None]:
        """Stream part of an object, resuming if the store hangs up on a slow reader."""
        end = offset + length
        while offset < end:
            response, chunk = await self.run(partial(self._open, key, offset, end - offset))
            if not chunk:
                raise DataLoss("a stored file is shorter than it should be")
            try:
                while chunk:
                    offset += len(chunk)
                    yield chunk
                    more = partial(response.read, CHUNK_SIZE)
                    chunk = await self.run(more) if offset < end else b""
            except Unavailable:
                continue
            finally:
                response.close()
                response.release_conn()

    def _open(self, key: str, offset: int, length: int) -> tuple[urllib3.BaseHTTPResponse, bytes]:
        response = self.client.get_object(
            bucket_name=self.bucket, object_name=key, offset=offset, length=length
        )
        return response, response.read(CHUNK_SIZE)

    async def size(self, key: str) -> int | None:
        stat = partial(self.client.stat_object, bucket_name=self.bucket, object_name=key)
        return (await self.run(stat)).size

    async def remove(self, key: str) -> None:
        """An object that is not there counts as removed."""
        await self.run(partial(self.client.remove_object, bucket_name=self.bucket, object_name=key))

    async def remove_unfinished(self, key: str) -> None:
        listing = await self.run(
            partial(self.client._list_multipart_uploads, self.bucket, prefix=key)
        )
        for upload in listing.uploads:
            abort = self.client._abort_multipart_upload
            with suppress(ObjectMissing):
                await self.run(partial(abort, self.bucket, key, str(upload.upload_id)))

    def presigned_url(self, key: str, ttl: float, content_disposition: str) -> str:
        return self._public_client.presigned_get_object(
            bucket_name=self.bucket,
            object_name=key,
            expires=timedelta(seconds=max(ttl, 1)),
            response_headers={"response-content-disposition": content_disposition},
        )

    async def ping(self) -> None:
        if not await self.has_bucket():
            raise Unavailable("the object store has lost the bucket")

    async def has_bucket(self) -> bool:
        return await self.run(partial(self.client.bucket_exists, bucket_name=self.bucket))


class ObjectWriter:
    """Uploads a stream of unknown length, sending one part while the next fills."""

    def __init__(self, store: ObjectStore, key: str) -> None:
        self.key = key
        self.checksums = Checksums()
        self._store = store
        self._buffer: list[bytes] = []
        self._buffered = 0
        self._upload_id = ""
        self._parts: list[Part] = []
        self._sending: asyncio.Task[None] | None = None

    async def write(self, data: bytes) -> None:
        self._buffer.append(data)
        self._buffered += len(data)
        if self._buffered >= PART_SIZE:
            await self.settle()
            self._sending = asyncio.create_task(self._store.run(self._next(self._send_part)))

    async def finish(self) -> None:
        await self.settle()
        await self._store.run(self._next(self._send_last))

    async def confirm_size(self) -> None:
        if await self._store.size(self.key) != self.checksums.size:
            raise DataLoss("the object store holds another size than was sent")

    async def settle(self) -> None:
        """Wait for the part that is on its way."""
        if self._sending:
            sending, self._sending = self._sending, None
            await sending

    def _next(self, send: Callable[[bytes], None]) -> Callable[[], None]:
        pieces, self._buffer, self._buffered = self._buffer, [], 0

        def run() -> None:
            data = b"".join(pieces)
            pieces.clear()
            self.checksums.update(data)
            send(data)

        return run

    def _send_part(self, data: bytes) -> None:
        client, bucket, number = self._store.client, self._store.bucket, len(self._parts) + 1
        if not self._upload_id:
            self._upload_id = client._create_multipart_upload(bucket, self.key, {})
        etag = client._upload_part(bucket, self.key, data, None, self._upload_id, number)
        self._parts.append(Part(number, etag))

    def _send_last(self, data: bytes) -> None:
        client, bucket = self._store.client, self._store.bucket
        if not self._upload_id:
            client._put_object(bucket, self.key, data)
            return
        if data:
            self._send_part(data)
        client._complete_multipart_upload(bucket, self.key, self._upload_id, self._parts)


def _client(settings: S3Settings, url: HttpUrl, http: urllib3.PoolManager) -> Minio:
    return Minio(
        endpoint=f"{url.host}:{url.port}",
        access_key=settings.access_key,
        secret_key=settings.secret_key.get_secret_value(),
        secure=url.scheme == "https",
        region=settings.region,
        http_client=http,
    )


@asynccontextmanager
async def connect_s3(settings: S3Settings | None) -> AsyncIterator[ObjectStore]:
    if settings is None:
        raise StartupError("the settings s3.url, s3.access_key and s3.secret_key are missing")
    retries = urllib3.Retry(total=3, backoff_factor=0.2, status_forcelist=[500, 502, 503, 504])
    http = urllib3.PoolManager(
        maxsize=_THREADS, timeout=urllib3.Timeout(connect=10, read=60), retries=retries
    )
    threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="s3")
    try:
        store = ObjectStore(settings, http, threads)
        await _ensure_bucket(store)
        yield store
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        http.clear()


async def _ensure_bucket(store: ObjectStore) -> None:
    try:
        if not await store.has_bucket():
            await store.run(partial(store.client.make_bucket, bucket_name=store.bucket))
    except S3Error as error:
        # Another replica may have got there first.
        if error.code != "BucketAlreadyOwnedByYou":
            raise StartupError(f"cannot use the bucket {store.bucket}: {error.message}") from None
    except (Unavailable, ValueError) as error:
        raise StartupError(f"cannot use the object store: {error}") from None
