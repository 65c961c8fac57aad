"""The object store, by S3's own API.

minio's client is synchronous, and its upload can be neither fed piece by piece nor cleaned up after
a crash. So the few requests that we need are made here, on the event loop.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from xml.etree import ElementTree

import aiohttp

from datadownload.backoff import Backoff
from datadownload.errors import DataLoss, Unavailable
from datadownload_services.runtime.objects.signing import Signing
from datadownload_services.runtime.settings import S3Settings, StartupError

CHUNK_SIZE = 1024 * 1024
# A download that stalls holds about five pieces of this size, on their way from here to its socket.
_READ_SIZE = CHUNK_SIZE // 2
_BACKOFF, _RETRIES = Backoff(0.05, factor=4), 3
_PASSING_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
# These come with the status 400, or with 200 when the end of an upload fails after its status.
_PASSING_CODES = ("RequestTimeout", "InternalError", "ServiceUnavailable", "SlowDown")
_AWAY = (aiohttp.ClientError, asyncio.IncompleteReadError, TimeoutError, Unavailable)
_TOO_SHORT = "a stored file is shorter than it should be"

# A body that is never joined, since that would take its size in memory again.
Pieces = Sequence[bytes | memoryview]


class ObjectMissing(Exception):
    pass


class StoreRefusal(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"the object store answered with {code}. {message}".strip())
        self.code = code


@dataclass(frozen=True)
class Answer:
    headers: Mapping[str, str]
    body: bytes

    def text_of(self, element: str) -> str:
        return ElementTree.fromstring(self.body).findtext(f"{{*}}{element}", "")

    def each(self, element: str, *children: str) -> list[list[str]]:
        found = ElementTree.fromstring(self.body).findall(f"{{*}}{element}")
        return [[one.findtext(f"{{*}}{child}", "") for child in children] for one in found]


class ObjectStore:
    def __init__(self, settings: S3Settings, session: aiohttp.ClientSession) -> None:
        self.bucket = settings.bucket
        self.part_size = settings.part_size_mib * CHUNK_SIZE
        self._signing = Signing(settings)
        self._session = session

    async def read(self, key: str, offset: int, length: int) -> AsyncGenerator[bytes, None]:
        """Stream part of an object, resuming if the store hangs up on a slow reader."""
        end, delays = offset + length, _BACKOFF.delays(_RETRIES)
        while offset < end:
            try:
                wanted = {"Range": f"bytes={offset}-{end - 1}"}
                url, headers = await self._signing.request("GET", key, {}, wanted)
                async with self._session.get(url, headers=headers) as response:
                    await _check_read(response, end - offset)
                    while offset < end:
                        chunk = await response.content.readexactly(min(_READ_SIZE, end - offset))
                        offset, delays = offset + len(chunk), _BACKOFF.delays(_RETRIES)
                        yield chunk
            except _AWAY as error:
                await _wait_or_give_up(next(delays, None), error)

    async def send(
        self, method: str, key: str, data: bytes | Pieces = b"", md5: str = "", **query: str
    ) -> Answer:
        """One call, repeated while the store is away or busy. The empty key is the bucket."""
        delays, digest = _BACKOFF.delays(_RETRIES), {"Content-MD5": md5} if md5 else {}
        pieces = [data] if isinstance(data, bytes) else data
        size = sum(map(len, pieces))
        while True:
            body = _streamed(pieces) if size > CHUNK_SIZE else b"".join(pieces) or None
            try:
                url, headers = await self._signing.request(method, key, query, digest)
                if size:
                    headers = {**headers, "Content-Length": str(size)}
                async with self._session.request(
                    method, url, data=body, headers=headers, allow_redirects=False
                ) as response:
                    _check(response.status, reply := await response.read())
                    return Answer(response.headers, reply)
            except _AWAY as error:
                await _wait_or_give_up(next(delays, None), error)

    async def size(self, key: str) -> int:
        return int((await self.send("HEAD", key)).headers["Content-Length"])

    async def sizes(self) -> AsyncIterator[tuple[str, int]]:
        """Of every object, in the order of the keys."""
        query = {"list-type": "2"}
        while True:
            listing = await self.send("GET", "", b"", "", **query)
            for key, size in listing.each("Contents", "Key", "Size"):
                yield key, int(size)
            if listing.text_of("IsTruncated") != "true":
                return
            query["continuation-token"] = listing.text_of("NextContinuationToken")

    async def remove(self, key: str) -> None:
        """An object that is not there counts as removed."""
        with suppress(ObjectMissing):
            await self.send("DELETE", key)

    async def unfinished_uploads(self, key: str) -> list[str]:
        listing = await self.send("GET", "", uploads="", prefix=key)
        return [upload_id for [upload_id] in listing.each("Upload", "UploadId")]

    async def remove_unfinished(self, key: str) -> None:
        for upload_id in await self.unfinished_uploads(key):
            with suppress(ObjectMissing):
                await self.send("DELETE", key, uploadId=upload_id)

    async def presigned_url(self, key: str, ttl: float, content_disposition: str) -> str:
        query = {"response-content-disposition": content_disposition}
        return await self._signing.link(key, ttl, query)

    async def ping(self) -> None:
        if not await self.has_bucket():
            raise Unavailable("the object store has lost the bucket")

    async def has_bucket(self) -> bool:
        # Unlike HEAD, this has a reply that says why it was refused.
        try:
            await self.send("GET", "", b"", "", **{"list-type": "2", "max-keys": "1"})
        except StoreRefusal as refusal:
            if refusal.code != "NoSuchBucket":
                raise
            return False
        return True


async def _streamed(pieces: Pieces) -> AsyncIterator[bytes | memoryview]:
    for piece in pieces:
        yield piece


async def _wait_or_give_up(delay: float | None, error: Exception) -> None:
    if delay is None:
        is_ours = isinstance(error, Unavailable)
        raise error if is_ours else Unavailable("the object store cannot be reached") from None
    await asyncio.sleep(delay)


def _check(status: int, body: bytes) -> None:
    code = message = ""
    if b"<Error" in body:
        with suppress(ElementTree.ParseError):
            # The end of an upload is preceded by spaces, which keep the connection open.
            answer = Answer({}, body.lstrip())
            code, message = answer.text_of("Code"), answer.text_of("Message")
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _PASSING_STATUSES:
        raise Unavailable(f"the object store is failing or busy (status {status})")
    if code in _PASSING_CODES:
        raise Unavailable(f"the object store is failing or busy ({code})")
    # The reply to HEAD has no body.
    if code in ("NoSuchKey", "NoSuchUpload") or (status == HTTPStatus.NOT_FOUND and not body):
        raise ObjectMissing
    if code or status >= HTTPStatus.MULTIPLE_CHOICES:
        raise StoreRefusal(code or f"status {status}", message)


async def _check_read(response: aiohttp.ClientResponse, length: int) -> None:
    if response.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
        raise DataLoss(_TOO_SHORT)
    if not response.ok:
        _check(response.status, await response.read())
    if response.status != HTTPStatus.PARTIAL_CONTENT:
        raise StoreRefusal(f"status {response.status}", "A part of an object was asked for.")
    if response.content_length != length:
        raise DataLoss(_TOO_SHORT)


@asynccontextmanager
async def connect_s3(settings: S3Settings | None) -> AsyncIterator[ObjectStore]:
    if settings is None:
        raise StartupError("the settings s3.url, s3.access_key and s3.secret_key are missing")
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(connect=10, sock_read=60),
        auto_decompress=False,
        skip_auto_headers=["Accept-Encoding"],
        read_bufsize=_READ_SIZE // 4,
    ) as session:
        store = ObjectStore(settings, session)
        await _ensure_bucket(store, settings.region)
        yield store


async def _ensure_bucket(store: ObjectStore, region: str) -> None:
    place = f"<LocationConstraint>{region}</LocationConstraint>"
    options = f"<CreateBucketConfiguration>{place}</CreateBucketConfiguration>"
    try:
        if not await store.has_bucket():
            # AWS refuses to be told its first region.
            await store.send("PUT", "", b"" if region == "us-east-1" else options.encode())
    except StoreRefusal as refusal:
        # Another replica may have got there first.
        if refusal.code != "BucketAlreadyOwnedByYou":
            raise StartupError(f"cannot use the bucket {store.bucket}: {refusal}") from None
    except ObjectMissing:
        raise StartupError("cannot use the object store: s3.url answers 404") from None
    except Unavailable as error:
        raise StartupError(f"cannot use the object store: {error}") from None
