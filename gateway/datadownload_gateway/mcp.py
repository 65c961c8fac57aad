"""MCP over streamable HTTP. It keeps no session, so any replica can answer any request."""

import asyncio
import importlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from datadownload import v1
from datadownload.errors import PermissionDenied, Unauthenticated
from datadownload.v1.stubs import AgentService
from datadownload_gateway import bodies, limits
from datadownload_gateway.refusals import VerbNotAllowed
from datadownload_gateway.senders import AGENTS

if TYPE_CHECKING:
    from mcp.server.mcpserver import Context

PATH = "/mcp"

_MAX_BODY_BYTES = 1024 * 1024
# A call may wait for a long time, so each counts as a body of this size at least.
_LEAST_SHARE = limits.USER_BODY_BYTES // 128


class McpEndpoint:
    """An ASGI app. It raises `ApiError` for `Envelope` to answer.

    Only a bearer token counts, never the cookie. A page that rebinds its name to this address
    therefore gains nothing, and any Host can be served.
    """

    def __init__(
        self, agents: Callable[[Request, str], AgentService], shares: limits.Shares
    ) -> None:
        self._shares = shares
        self._agents = agents
        self._serving: asyncio.Task[None] | None = None
        self._app: asyncio.Future[ASGIApp] = asyncio.get_running_loop().create_future()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        http = Request(scope, receive)
        origin = http.headers.get("origin")
        if origin is not None and origin.partition("://")[2].lower() != _host(http).lower():
            raise PermissionDenied("a page from another origin may not call MCP")
        # The services judge the token. Asking now makes a bad one an HTTP error, as clients expect.
        await self._agents(http, _token(http)).list_data_kinds(v1.ListDataKindsRequest(page_size=1))
        # A GET would open a stream on which a server without sessions has nothing to send.
        if http.method != "POST":
            raise VerbNotAllowed(http.method, ["POST"])
        stated = min(int(http.headers.get("content-length", _MAX_BODY_BYTES)), _MAX_BODY_BYTES)
        with self._shares.holding(AGENTS, max(stated, _LEAST_SHARE)), suppress(ClientDisconnect):
            body = bytes(await bodies.read_body(http, _MAX_BODY_BYTES))
            unread: list[Message] = [{"type": "http.request", "body": body}]

            async def replay() -> Message:
                return unread.pop() if unread else await receive()

            await (await self._started())(scope, replay, send)

    async def _started(self) -> ASGIApp:
        self._serving = self._serving or asyncio.create_task(self._serve())
        either: list[asyncio.Future[Any]] = [self._app, self._serving]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if self._serving.done():
            self._serving.result()
        return self._app.result()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            if self._serving:
                self._serving.cancel()
                await asyncio.wait([self._serving])

    async def _serve(self) -> None:
        # The MCP library takes a second to import, so a gateway that no agent calls does without.
        await asyncio.to_thread(importlib.import_module, "datadownload.mcp.server")
        from mcp.server.transport_security import TransportSecuritySettings

        from datadownload.mcp.backend import Backend
        from datadownload.mcp.server import build_server

        def connect(context: "Context") -> Backend:
            http = context.request_context.request
            assert isinstance(http, Request)
            return Backend(self._agents(http, _token(http)), _own_url(http))

        server = build_server(connect)
        server.streamable_http_app(
            stateless_http=True,
            json_response=True,
            json_cancel_on_disconnect=True,
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )
        async with server.session_manager.run():
            self._app.set_result(server.session_manager.handle_request)
            await asyncio.Event().wait()


def _token(http: Request) -> str:
    scheme, _, token = http.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthenticated("send a token of USER_AI as `Authorization: Bearer TOKEN`")
    return token.strip()


def _forwarded(http: Request, name: str) -> str:
    """The first value is from the proxy that the client reached."""
    return http.headers.get(f"x-forwarded-{name}", "").partition(",")[0].strip()


def _host(http: Request) -> str:
    return _forwarded(http, "host") or http.headers.get("host", "")


def _own_url(http: Request) -> str:
    """As the client reached the gateway. A false header spoils only that client's own links."""
    scheme = "https" if _forwarded(http, "proto") == "https" else "http"
    return f"{scheme}://{_host(http)}{_forwarded(http, 'prefix').rstrip('/')}"
