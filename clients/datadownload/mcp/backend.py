"""How a tool reaches the services, which each transport decides."""

from collections.abc import Callable
from dataclasses import dataclass

from mcp.server.mcpserver import Context

from datadownload.v1.stubs import AgentService


@dataclass(frozen=True)
class Backend:
    agents: AgentService
    # What a download link begins with. Empty if the gateway's address is unknown.
    gateway_url: str


Connect = Callable[[Context], Backend]
