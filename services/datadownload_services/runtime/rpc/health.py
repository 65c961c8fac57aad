"""gRPC's health service."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence

import structlog
from grpc_health.v1 import health, health_pb2

log = structlog.get_logger()

# Raises while a store is away.
Probe = Callable[[], Awaitable[object]]

_PROBE_TIMEOUT = 5.0


class Health:
    """A service is SERVING while its stores answer, and the server while all its services are."""

    def __init__(self, probes: Mapping[str, Sequence[Probe]]) -> None:
        self.servicer = health.aio.HealthServicer()
        self._probes = probes

    async def update(self) -> None:
        # Services share their stores, and each is asked once.
        probes = list({probe for its in self._probes.values() for probe in its})
        errors = dict(zip(probes, await asyncio.gather(*map(_error_of, probes)), strict=True))
        for name, its in self._probes.items():
            if error := next(filter(None, map(errors.get, its)), ""):
                log.warning("not ready", service=name.rpartition(".")[2], error=error)
            await self._set(name, is_ready=not error)
        await self._set("", is_ready=not any(errors.values()))

    async def _set(self, name: str, *, is_ready: bool) -> None:
        status = health_pb2.HealthCheckResponse
        await self.servicer.set(name, status.SERVING if is_ready else status.NOT_SERVING)


async def _error_of(probe: Probe) -> str:
    try:
        async with asyncio.timeout(_PROBE_TIMEOUT):
            await probe()
    except Exception as error:
        return repr(error)
    return ""
