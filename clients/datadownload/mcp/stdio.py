"""Serves the tools on standard input and output."""

from datadownload.channel import Channel
from datadownload.connection import Connection
from datadownload.mcp.backend import Backend
from datadownload.mcp.server import build_server
from datadownload.v1.stubs import AgentService

# Enough for a restart, and well short of the minute after which MCP clients give up on a call.
_RETRY_SECONDS = 15


async def serve(connection: Connection) -> None:
    """Until the client closes the input."""
    address, channel = connection.address, Channel(connection, _RETRY_SECONDS)
    backend = Backend(AgentService(channel), address.url if address.protocol == "rest" else "")
    try:
        await build_server(lambda _: backend).run_stdio_async()
    finally:
        await channel.close()
