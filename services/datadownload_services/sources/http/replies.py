"""What an upstream's statuses, headers and envelopes mean."""

import json
import re
import time
from collections.abc import Container
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote

import aiohttp
from yarl import URL

from datadownload_services.kinds.batches import as_text
from datadownload_services.runtime.settings import HOUR
from datadownload_services.sources.http.expressions import Expression
from datadownload_services.sources.http.settings import EnvelopeSettings
from datadownload_services.sources.source import Invalid, Rejected, SourceError, TimedOut
from datadownload_services.sources.templates import Secrets

_ENCODED_NAME = re.compile(r"""\bfilename\*\s*=\s*"?([\w-]+)'[^']*'([^;"]+)""", re.IGNORECASE)
_PLAIN_NAME = re.compile(r'\bfilename\s*=\s*(?:"((?:\\.|[^"\\])*)"|([^;]*))', re.IGNORECASE)
_HTML = re.compile(rb"<!doctype html|<html", re.IGNORECASE)
_MAX_MESSAGE = 200


class Missing(Rejected):
    """The status was 404, or the envelope says as much."""


class Unauthorised(Rejected):
    """The token was refused, and a new one may do."""


class Envelope:
    def __init__(self, settings: EnvelopeSettings, key: str, secrets: Secrets) -> None:
        self._secrets = secrets
        given = settings.model_dump(exclude_none=True)
        self._conditions = {name: Expression(text, f"{key}.{name}") for name, text in given.items()}
        self._message = self._conditions.pop("message", None)

    def holds_data(self, reply: Any) -> bool:
        """Raises the error that the reply stands for, if it stands for one."""
        verdict = next((name for name, test in self._conditions.items() if test.find(reply)), "")
        if verdict in ("", "empty"):
            return not verdict
        # An upstream may quote the request, token and all.
        message = self._secrets.hide(as_text(self._message and self._message.find(reply)))
        reason = f"the upstream reports an error: {message[:_MAX_MESSAGE] or verdict}"
        errors = {"expired": Unauthorised, "missing": Missing, "failed": Rejected}
        raise errors.get(verdict, SourceError)(reason)


def check_status(response: aiohttp.ClientResponse, expired: Container[int]) -> None:
    status, reason = response.status, f"the upstream answered with status {response.status}"
    if status in expired:
        raise Unauthorised(reason)
    if status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.GATEWAY_TIMEOUT):
        raise TimedOut(reason, retry_after=retry_after(response))
    if status == HTTPStatus.TOO_MANY_REQUESTS or status >= 500:
        raise SourceError(reason, retry_after=retry_after(response))
    if status == HTTPStatus.NOT_FOUND:
        raise Missing(reason)
    if status not in (HTTPStatus.OK, HTTPStatus.CREATED):
        raise Rejected(reason)


def retry_after(response: aiohttp.ClientResponse) -> float:
    """The header gives seconds or a date. It counts for an hour at most."""
    value = response.headers.get("Retry-After", "").strip()
    try:
        if value.replace(".", "", 1).isdecimal():
            return min(float(value), HOUR)
        return min(max(parsedate_to_datetime(value).timestamp() - time.time(), 0), HOUR)
    except ValueError:
        return 0


def next_link(response: aiohttp.ClientResponse) -> URL | None:
    if not any("next" in header for header in response.headers.getall("Link", ())):
        return None
    try:
        link = response.links.get("next")
    except ValueError:
        raise Invalid("the upstream's Link header holds something that is not a URL") from None
    return URL(link["url"]) if link else None


def is_web_page(response: aiohttp.ClientResponse, start: bytes | bytearray) -> bool:
    """Such as for signing in. The media type alone is not enough: many servers default to it."""
    return response.content_type == "text/html" and bool(_HTML.search(start[:1024]))


def parsed(body: bytes | bytearray) -> Any:
    try:
        # A byte that is not UTF-8 becomes a lone surrogate, which is stored like any other.
        return json.loads(body.decode("utf-8-sig", "surrogateescape"))
    except (ValueError, RecursionError):
        # Without a Content-Length, a reply that was cut off shows only here.
        raise Invalid("the upstream's reply is not JSON", retryable=True) from None


def attachment_name(disposition: str) -> str:
    """As lenient as a browser. aiohttp's parser drops a name with, say, an unquoted space."""
    if encoded := _ENCODED_NAME.search(disposition):
        with suppress(LookupError, UnicodeError):
            return unquote(encoded[2].strip(), encoding=encoded[1])
    if plain := _PLAIN_NAME.search(disposition):
        return re.sub(r'\\(["\\])', r"\1", plain[1]) if plain[1] is not None else plain[2].strip()
    return ""
