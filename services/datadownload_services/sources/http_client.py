"""GET requests to an upstream, and what its statuses mean."""

import asyncio
import ipaddress
import json
import time
import urllib.request
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
from yarl import URL

from datadownload_services.runtime import metrics, tracing
from datadownload_services.runtime.settings import HOUR, HttpSourceSettings
from datadownload_services.sources.source import (
    Invalid,
    Rejected,
    SourceError,
    TimedOut,
    WhileUploading,
)
from datadownload_services.sources.throttle import Throttle

MAX_JSON_BYTES = 64 * 1024 * 1024
_UPLOAD_POLL = 1.0


class Missing(Rejected):
    """The status was 404."""


@dataclass(frozen=True)
class Route:
    segments: Sequence[str]
    query: Mapping[str, str] = field(default_factory=dict)

    def below(self, *segments: str) -> "Route":
        return Route([*self.segments, *segments])

    def __str__(self) -> str:
        path = "/".join(map(_escaped, self.segments))
        return f"/{path}?{urlencode(self.query, errors='surrogatepass')}".removesuffix("?")


class HttpClient:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        name: str,
        settings: HttpSourceSettings,
        throttle: Throttle,
    ) -> None:
        self._name = name
        self._latency = metrics.UPSTREAM_SECONDS.labels(name)
        self._session = session
        self._settings = settings
        self._throttle = throttle
        self._base = str(settings.url).rstrip("/")
        self._proxy = _proxy_for(URL(self._base))
        # aiohttp drops this header when a redirect leads to another origin.
        token = settings.token
        self._headers = {"Authorization": f"Bearer {token.get_secret_value()}"} if token else {}

    async def json(self, route: Route, uploading: WhileUploading) -> dict[str, Any] | None:
        """The object in the reply, or None for a 204."""
        body = bytearray()
        async with self.get(route, uploading) as response:
            if response.status == HTTPStatus.NO_CONTENT:
                return None
            async for data in response.content.iter_any():
                body += data
                if len(body) > MAX_JSON_BYTES:
                    raise Invalid(f"one reply is larger than {MAX_JSON_BYTES >> 20} MiB")
        return await asyncio.to_thread(_parsed, body)

    @asynccontextmanager
    async def get(
        self, route: Route, uploading: WhileUploading, **headers: str
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A 200 or a 204. The request's slot is held until its body has been read."""
        deadline = time.monotonic() + self._settings.upload_deadline
        async with AsyncExitStack() as waiting:
            announced = False
            while True:
                async with self._throttle.slot(), self._request(route, headers) as response:
                    if response.status != HTTPStatus.ACCEPTED:
                        _check_status(response)
                        await waiting.aclose()
                        yield response
                        return
                    delay = _retry_after(response) or _UPLOAD_POLL
                if time.monotonic() + delay > deadline:
                    limit = self._settings.upload_deadline
                    raise TimedOut(
                        f"the device did not finish uploading within {limit:g} s", retryable=False
                    )
                if not announced:
                    announced = True
                    await waiting.enter_async_context(uploading())
                await asyncio.sleep(delay)

    @asynccontextmanager
    async def _request(
        self, route: Route, headers: Mapping[str, str]
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        outcome = "cancelled"
        try:
            async with await self._send(route, headers) as response:
                outcome = str(response.status)
                yield response
        except TimeoutError:
            outcome = "timeout"
            raise TimedOut(f"the upstream was silent for {self._settings.timeout:g} s") from None
        except aiohttp.ClientPayloadError:
            outcome = "cut_off"
            raise SourceError("the upstream's reply was cut off") from None
        except aiohttp.ClientError as error:
            outcome = "unreachable"
            raise SourceError(f"the upstream cannot be reached ({type(error).__name__})") from None
        finally:
            metrics.UPSTREAM_REQUESTS.labels(self._name, outcome).inc()

    async def _send(self, route: Route, headers: Mapping[str, str]) -> aiohttp.ClientResponse:
        url = URL(f"{self._base}{route}", encoded=True)
        with tracing.span("GET", "CLIENT", attributes={"source": self._name}), self._latency.time():
            response = await self._session.get(
                url, headers={**self._headers, **headers}, proxy=self._proxy
            )
            tracing.annotate({"http.response.status_code": response.status})
            return response


@asynccontextmanager
async def connect_http(
    name: str, settings: HttpSourceSettings, throttle: Throttle
) -> AsyncIterator[HttpClient]:
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(connect=settings.timeout, sock_read=settings.timeout),
        read_bufsize=512 * 1024,
    ) as session:
        yield HttpClient(session, name, settings, throttle)


def _escaped(segment: str) -> str:
    escaped = quote(segment, safe="", errors="surrogatepass")
    return escaped.replace(".", "%2E") if segment in (".", "..") else escaped


def _proxy_for(url: URL) -> str | None:
    host = url.host or ""
    with suppress(ValueError):
        if ipaddress.ip_address(host).is_loopback:
            return None
    if host == "localhost" or urllib.request.proxy_bypass(host):
        return None
    return urllib.request.getproxies().get(url.scheme)


def _check_status(response: aiohttp.ClientResponse) -> None:
    status, reason = response.status, f"the upstream answered with status {response.status}"
    if status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.GATEWAY_TIMEOUT):
        raise TimedOut(reason, retry_after=_retry_after(response))
    if status == HTTPStatus.TOO_MANY_REQUESTS or status >= 500:
        raise SourceError(reason, retry_after=_retry_after(response))
    if status == HTTPStatus.NOT_FOUND:
        raise Missing(reason)
    if status not in (HTTPStatus.OK, HTTPStatus.NO_CONTENT):
        raise Rejected(reason)


def _retry_after(response: aiohttp.ClientResponse) -> float:
    """The header gives seconds or a date. It counts for an hour at most."""
    value = response.headers.get("Retry-After", "").strip()
    try:
        if value.replace(".", "", 1).isdecimal():
            return min(float(value), HOUR)
        return min(max(parsedate_to_datetime(value).timestamp() - time.time(), 0), HOUR)
    except ValueError:
        return 0


def _parsed(body: bytearray) -> dict[str, Any]:
    try:
        # A byte that is not UTF-8 becomes a lone surrogate, which is stored like any other.
        value = json.loads(body.decode("utf-8-sig", "surrogateescape"))
    except (ValueError, RecursionError):
        # Without a Content-Length, a reply that was cut off shows only here.
        raise Invalid("the upstream's reply is not JSON", retryable=True) from None
    if not isinstance(value, dict):
        raise Invalid("the upstream's reply is not a JSON object")
    return value
