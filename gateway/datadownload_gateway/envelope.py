"""What every HTTP exchange gets: a request id, safe default headers, a log line, a JSON 500."""

import re
import secrets
import time
import traceback

import structlog
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from datadownload.errors import ApiError, Internal
from datadownload_gateway.refusals import error_response

REQUEST_ID_HEADER = "x-request-id"

_SANE_ID = re.compile(r"[\w.:+/=-]{1,128}", re.ASCII)

log = structlog.get_logger()


class Envelope:
    """Sets `request.state.request_id`, and turns what the app raises into a reply."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = Headers(scope=scope).get(REQUEST_ID_HEADER, "")
        request_id = given if _SANE_ID.fullmatch(given) else secrets.token_hex(16)
        scope["state"]["request_id"] = request_id
        # The query is left out, as it may hold a link's signature.
        context = {"request_id": request_id, "verb": scope["method"], "path": scope["path"]}
        began = time.monotonic()
        status = None

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = MutableHeaders(scope=message)
                headers[REQUEST_ID_HEADER] = request_id
                headers["x-content-type-options"] = "nosniff"
                headers.setdefault("cache-control", "no-store")
            await send(message)

        try:
            await self._app(scope, receive, stamped)
        except Exception as failure:
            if isinstance(failure, ApiError):
                error = failure
                if status or error.http_status >= 500:
                    log.warning("request failed", error=error.message, **context)
            else:
                error = Internal(f"the gateway failed; its log has request {request_id}")
                # As text, because a log renderer may print a frame's variables, tokens among them.
                log.error("request crashed", trace=traceback.format_exc(), **context)
            # Once a reply has begun, leaving it unfinished makes uvicorn cut the connection.
            if status is None:
                await error_response(error, scope["method"])(scope, receive, stamped)
        log.debug("request", status=status, seconds=round(time.monotonic() - began, 4), **context)
