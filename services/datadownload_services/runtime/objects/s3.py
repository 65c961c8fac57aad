"""The object store.

minio is synchronous, and its public upload can be neither fed piece by piece nor cleaned up after a
crash. So it only signs the requests that carry data, which are then made on the event loop. Its one
private call, which lists unfinished uploads, is why its version is pinned.
"""

import asyncio
import io
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from http import HTTPStatus
from typing import TypeVar
from xml.etree import ElementTree

import aiohttp
import urllib3
from minio import Minio
from minio.error import InvalidResponseError, S3Error, ServerError
from pydantic import HttpUrl
from yarl import URL

from datadownload.backoff import Backoff
from datadownload.errors import DataLoss, Unavailable
from datadownload_services.runtime.settings import S3Settings, StartupError

T = TypeVar("T")

CHUNK_SIZE = 1024 * 1024
# A download that stalls holds about five pieces of this size, on their way from here to its socket.
_READ_SIZE = CHUNK_SIZE // 2
_THREADS = 8
_BACKOFF, _RETRIES = Backoff(0.05, factor=4), 3
_SIGNATURE_TTL = timedelta(minutes=15)
_TOO_SHORT = "a stored file is shorter than it should be"


class ObjectMissing(Exception):
    pass


@dataclass(frozen=True)
class Answer:
    etag: str
    body: bytes

    def text_of(self, element: str) -> str:
        return ElementTree.fromstring(self.body).findtext(f"{{*}}{element}", "")


class ObjectStore:
    def __init__(
        self,
        settings: S3Settings,
        http: urllib3.PoolManager,
        threads: ThreadPoolExecutor,
        session: aiohttp.ClientSession,
    ) -> None:
        self.bucket = settings.bucket
        self.client = _client(settings, settings.url, http)
        self._public_client = _client(settings, settings.public_url or settings.url, http)
        self._threads = threads
        self._session = session

    async def run(self, call: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, call)
        except S3Error as error:
            if error.code in ("NoSuchKey", "NoSuchUpload"):
                raise ObjectMissing from None
            if error.response.status >= 500:
                raise Unavailable("the object store is failing") from error
            raise
        except (urllib3.exceptions.HTTPError, ServerError, InvalidResponseError) as error:
            raise Unavailable("the object store cannot be reached") from error

    async def read(self, key: str, offset: int, length: int) -> AsyncGenerator[bytes, None]:
        """Stream part of an object, resuming if the store hangs up on a slow reader."""
        end, delays = offset + length, _BACKOFF.delays(_RETRIES)
        while offset < end:
            try:
                async with await self._get(key, offset, end) as response:
                    await _check_read(response, end - offset)
                    while offset < end:
                        chunk = await response.content.readexactly(min(_READ_SIZE, end - offset))
                        offset, delays = offset + len(chunk), _BACKOFF.delays(_RETRIES)
                        yield chunk
            except (aiohttp.ClientError, asyncio.IncompleteReadError, TimeoutError, Unavailable):
                if (delay := next(delays, None)) is None:
                    # The cause would put the signed address in a log.
                    raise Unavailable("the object store cannot be reached") from None
                await asyncio.sleep(delay)

    async def _get(self, key: str, start: int, end: int) -> aiohttp.ClientResponse:
        headers = {"Range": f"bytes={start}-{end - 1}"}
        return await self._session.get(self._signed("GET", key), headers=headers)

    async def send(
        self, method: str, key: str, data: bytes = b"", md5: str = "", **query: str
    ) -> Answer:
        """One call of S3's own API, repeated while the store is away."""
        delays, headers = _BACKOFF.delays(_RETRIES), {"Content-MD5": md5} if md5 else {}
        while True:
            # aiohttp sends a file a piece at a time, where it would copy bytes whole.
            body = io.BytesIO(data) if len(data) > CHUNK_SIZE else data
            url = self._signed(method, key, **query)
            try:
                async with self._session.request(
                    method, url, data=body, headers=headers
                ) as response:
                    return _answer(response, await response.read())
            except (aiohttp.ClientError, TimeoutError, Unavailable):
                if (delay := next(delays, None)) is None:
                    raise Unavailable("the object store cannot be reached") from None
                await asyncio.sleep(delay)

    def _signed(self, method: str, key: str, **query: str) -> URL:
        url = self.client.get_presigned_url(
            method, self.bucket, key, _SIGNATURE_TTL, extra_query_params={**query}
        )
        return URL(url, encoded=True)

    async def size(self, key: str) -> int | None:
        stat = partial(self.client.stat_object, bucket_name=self.bucket, object_name=key)
        return (await self.run(stat)).size

    async def remove(self, key: str) -> None:
        """An object that is not there counts as removed."""
        with suppress(ObjectMissing):
            await self.send("DELETE", key)

    async def remove_unfinished(self, key: str) -> None:
        listing = await self.run(
            partial(self.client._list_multipart_uploads, self.bucket, prefix=key)
        )
        for upload in listing.uploads:
            with suppress(ObjectMissing):
                await self.send("DELETE", key, uploadId=str(upload.upload_id))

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


def _answer(response: aiohttp.ClientResponse, body: bytes) -> Answer:
    # The end of a multipart upload may fail after its status has been sent.
    if response.status >= HTTPStatus.INTERNAL_SERVER_ERROR or (response.ok and b"<Error>" in body):
        raise Unavailable("the object store is failing")
    if b"NoSuchKey" in body or b"NoSuchUpload" in body:
        raise ObjectMissing
    if response.status >= HTTPStatus.MULTIPLE_CHOICES:
        code = re.search(rb"<Code>(\w+)", body)
        named = code[1].decode() if code else f"status {response.status}"
        raise RuntimeError(f"the object store answered with {named}")
    return Answer(response.headers.get("ETag", ""), body)


async def _check_read(response: aiohttp.ClientResponse, length: int) -> None:
    status = response.status
    if status == HTTPStatus.NOT_FOUND and b"NoSuchKey" in await response.read():
        raise ObjectMissing
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        raise Unavailable("the object store is failing")
    if status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
        raise DataLoss(_TOO_SHORT)
    if status != HTTPStatus.PARTIAL_CONTENT:
        raise RuntimeError(f"the object store answered a read with status {status}")
    if response.content_length != length:
        raise DataLoss(_TOO_SHORT)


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
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(connect=10, sock_read=60),
        auto_decompress=False,
        read_bufsize=_READ_SIZE // 4,
    )
    try:
        store = ObjectStore(settings, http, threads, session)
        await _ensure_bucket(store)
        yield store
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        http.clear()
        await session.close()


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
