"""Errors as HTTP replies."""

import json
from collections.abc import Iterable

from starlette.responses import Response

from datadownload.errors import (
    ERROR_DOMAIN,
    ApiError,
    DeadlineExceeded,
    OutOfRange,
    ResourceExhausted,
    Unauthenticated,
    Unimplemented,
)
from datadownload.file_headers import ERROR_HEADER
from datadownload_gateway.limits import MAX_HEAD_BYTES, MAX_HEADERS

ERROR_INFO_TYPE = "type.googleapis.com/google.rpc.ErrorInfo"


class BodyTooLarge(ResourceExhausted):
    http_status = 413

    def __init__(self, most: int, unit: str = "bytes") -> None:
        super().__init__(f"the body has more than {most:,} {unit}")


class HeadTooLarge(ResourceExhausted):
    http_status = 431

    def __init__(self) -> None:
        super().__init__(
            f"a request may have {MAX_HEADERS} headers, "
            f"and {MAX_HEAD_BYTES:,} bytes in them and its URL together"
        )


class TooSlow(DeadlineExceeded):
    http_status = 408


class VerbNotAllowed(Unimplemented):
    http_status = 405

    def __init__(self, verb: str, allowed: Iterable[str]) -> None:
        self.allow = ", ".join(sorted(allowed))
        super().__init__(f"this route takes {self.allow}, not {verb}", reason="METHOD_NOT_ALLOWED")


def error_json(error: ApiError) -> str:
    """One line of ASCII, so that it also fits in a header or an event."""
    info = {
        "@type": ERROR_INFO_TYPE,
        "reason": error.reason,
        "domain": ERROR_DOMAIN,
        "metadata": error.metadata,
    }
    body = {
        "code": error.http_status,
        "status": error.status,
        "message": error.message,
        "details": [info],
    }
    return json.dumps({"error": body}, separators=(",", ":"))


def error_response(error: ApiError, verb: str) -> Response:
    body = error_json(error)
    headers = {ERROR_HEADER: body} if verb == "HEAD" else {}
    if isinstance(error, Unauthenticated):
        headers["www-authenticate"] = "Bearer"
    elif isinstance(error, TooSlow):
        headers["connection"] = "close"
    elif isinstance(error, VerbNotAllowed):
        headers["allow"] = error.allow
    elif isinstance(error, OutOfRange) and "size" in error.metadata:
        headers["content-range"] = f"bytes */{error.metadata['size']}"
    return Response(body, error.http_status, headers, "application/json")
