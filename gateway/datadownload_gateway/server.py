"""Runs the gateway inside the caller's event loop."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager

import grpc
import structlog
import uvicorn
from starlette.types import ASGIApp

from datadownload_gateway.app import build_app
from datadownload_gateway.connections import Crowd
from datadownload_gateway.grpc_front import build_front
from datadownload_gateway.limits import IDLE_SECONDS
from datadownload_gateway.mcp import McpEndpoint
from datadownload_gateway.transcoder import Transcoder

# The kernel would take megabytes, and a slow reader would then seem to have stopped.
_UNSENT_BYTES = 128 * 1024

log = structlog.get_logger()


async def serve(
    *,
    listen: str,
    grpc_listen: str | None,
    channels: Mapping[str, grpc.aio.Channel],
    stop: asyncio.Event,
    drain_timeout: float,
    grpc_credentials: grpc.ServerCredentials | None = None,
    download_origin: str | None = None,
) -> None:
    """Serve until `stop` is set, then give calls in flight `drain_timeout` seconds to end.

    `channels` maps each service's full name to a channel, which the caller closes. Raises OSError
    if an address cannot be bound. Cancelling this stops the gateway without a drain.
    """
    transcoder = Transcoder(channels, stop)
    tools = McpEndpoint(transcoder.agents, transcoder.body_shares)
    http = _HttpServer(build_app(channels, transcoder, tools, download_origin))
    with _bind(listen) as listener:
        front = None
        if grpc_listen:
            front = build_front(grpc_listen, grpc_credentials, channels, transcoder.body_shares)
        async with tools.running(), http.running(listener) as serving:
            try:
                if front:
                    await front.start()
                log.info("gateway listening", listen=listen, grpc_listen=grpc_listen)
                await stop.wait()
                http.should_exit = True
                await asyncio.gather(
                    asyncio.wait([serving], timeout=drain_timeout),
                    *([front.stop(drain_timeout)] if front else []),
                )
            finally:
                if front:
                    await front.stop(None)


class _HttpServer(uvicorn.Server):
    def __init__(self, app: ASGIApp) -> None:
        config = uvicorn.Config(
            app,
            http=Crowd().protocol(),
            ws="none",
            lifespan="off",
            log_config=None,
            # Its lines hold the query, and so a link's signature.
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=IDLE_SECONDS,
        )
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the process that the gateway runs in."""
        yield

    @asynccontextmanager
    async def running(self, listener: socket.socket) -> AsyncIterator[asyncio.Task[None]]:
        serving = asyncio.create_task(self.serve([listener]))
        try:
            yield serving
        finally:
            self.should_exit = True
            # uvicorn's own time limit closes gently, which waits for ever on a client that has
            # stopped reading. Each call ends by itself once its connection is gone.
            while not serving.done():
                for connection in list(self.server_state.connections):
                    connection.transport.abort()
                await asyncio.wait([serving], timeout=0.1)
            serving.result()


def _bind(listen: str) -> socket.socket:
    host, _, port = listen.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise OSError(f"the gateway cannot listen on {listen}: write the address as HOST:PORT")
    try:
        family, *_, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise OSError(f"the gateway cannot listen on {listen}: {error.strerror}") from error
    # Connections inherit this. asyncio sets it only for listeners of its own making, and without
    # it a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if hasattr(socket, "TCP_NOTSENT_LOWAT"):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
    return listener
