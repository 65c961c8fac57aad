"""Readiness checks for children on loopback. None of them goes through a proxy."""

import grpc
import httpx
from grpc_health.v1 import health_pb2

_TIMEOUT = 5


async def answers_http(url: str) -> bool:
    # Loading certificates on every poll would cost more than the request.
    async with httpx.AsyncClient(trust_env=False, verify=False, timeout=_TIMEOUT) as client:
        try:
            return (await client.get(url)).is_success
        except httpx.TransportError:
            return False


async def answers_grpc(address: str) -> bool:
    # A shared subchannel would carry its reconnection back-off from one poll to the next.
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    async with grpc.aio.insecure_channel(address, options) as channel:
        check = channel.unary_unary(
            "/grpc.health.v1.Health/Check",
            health_pb2.HealthCheckRequest.SerializeToString,
            health_pb2.HealthCheckResponse.FromString,
        )
        try:
            reply = await check(health_pb2.HealthCheckRequest(), timeout=_TIMEOUT)
        except grpc.aio.AioRpcError:
            return False
        return bool(reply.status == health_pb2.HealthCheckResponse.SERVING)
