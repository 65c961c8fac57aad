"""Whether the services behind the gateway are serving."""

import asyncio
from collections.abc import AsyncIterator, Mapping

import grpc
from grpc_health.v1 import health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

_CHECK_TIMEOUT = 2.0
_WATCH_INTERVAL = 1.0

_Context = grpc.aio.ServicerContext[HealthCheckRequest, HealthCheckResponse]


async def not_serving(channels: Mapping[str, grpc.aio.Channel]) -> list[str]:
    names = sorted(channels)
    answers = await asyncio.gather(*(_is_serving(name, channels[name]) for name in names))
    return [name for name, serving in zip(names, answers, strict=True) if not serving]


async def _is_serving(service: str, channel: grpc.aio.Channel) -> bool:
    check = channel.unary_unary(
        "/grpc.health.v1.Health/Check",
        HealthCheckRequest.SerializeToString,
        HealthCheckResponse.FromString,
    )
    try:
        reply = await check(HealthCheckRequest(service=service), timeout=_CHECK_TIMEOUT)
    except grpc.aio.AioRpcError:
        return False
    return reply.status == HealthCheckResponse.SERVING


class ForwardedHealth(health_pb2_grpc.HealthServicer):
    """Answers for each service by asking it. The empty name stands for all of them."""

    def __init__(self, channels: Mapping[str, grpc.aio.Channel]) -> None:
        self._channels = channels
        self._polled: dict[str, tuple[float, asyncio.Task[HealthCheckResponse]]] = {}

    async def Check(self, request: HealthCheckRequest, context: _Context) -> HealthCheckResponse:
        reply = await self._state(request.service)
        if reply.status == HealthCheckResponse.SERVICE_UNKNOWN:
            await context.abort(grpc.StatusCode.NOT_FOUND, "there is no such service")
        return reply

    async def Watch(
        self, request: HealthCheckRequest, context: _Context
    ) -> AsyncIterator[HealthCheckResponse]:
        sent = None
        while True:
            if (reply := await self._recent_state(request.service)) != sent:
                yield (sent := reply)
            await asyncio.sleep(_WATCH_INTERVAL)

    async def _recent_state(self, service: str) -> HealthCheckResponse:
        """Watching needs no token, so all who watch share one poll."""
        if service and service not in self._channels:
            return await self._state(service)
        now = asyncio.get_running_loop().time()
        if service not in self._polled or now - self._polled[service][0] >= _WATCH_INTERVAL:
            self._polled[service] = now, asyncio.create_task(self._state(service))
        return await asyncio.shield(self._polled[service][1])

    async def _state(self, service: str) -> HealthCheckResponse:
        asked = {name: c for name, c in self._channels.items() if service in ("", name)}
        if not asked:
            return HealthCheckResponse(status="SERVICE_UNKNOWN")
        return HealthCheckResponse(status="NOT_SERVING" if await not_serving(asked) else "SERVING")
