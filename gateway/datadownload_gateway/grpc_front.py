"""One gRPC address for all services. Messages pass through as bytes."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from datadownload.grpc_transport import method_path, public_message, start_writing
from datadownload.transport import MAX_MESSAGE_BYTES
from datadownload.v1 import FileChunk
from datadownload.v1.stubs import SERVICES
from datadownload_gateway import limits
from datadownload_gateway.grpc_gate import Gate
from datadownload_gateway.health import ForwardedHealth

_OPTIONS = (
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Clients ping every 10 s while they wait on a quiet stream.
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    # A message is taken in only as it is read, past the first 64 KiB.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.max_concurrent_streams", 256),
    ("grpc.server_handshake_timeout_ms", int(limits.HEAD_SECONDS * 1000)),
    ("grpc.max_connection_idle_ms", limits.IDLE_SECONDS * 1000),
    # Let go of the streams of a client that has vanished.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
)


def build_front(
    listen: str,
    credentials: grpc.ServerCredentials | None,
    channels: Mapping[str, grpc.aio.Channel],
    bodies: limits.Shares,
) -> grpc.aio.Server:
    """A server that is bound, and not yet started."""
    gate, streams = Gate(channels, bodies), limits.StreamShares()
    server = grpc.aio.server(options=_OPTIONS, interceptors=[gate])
    services = [service for service in SERVICES if service.full_name in channels]
    for service in services:
        handlers = {
            m.name: _handler(m, channels[service.full_name], gate, streams) for m in service.methods
        }
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(service.full_name, handlers)]
        )
    health_pb2_grpc.add_HealthServicer_to_server(ForwardedHealth(channels), server)
    names = [*(s.full_name for s in services), health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection.enable_server_reflection(names, server)
    try:
        if credentials:
            server.add_secure_port(listen, credentials)
        else:
            server.add_insecure_port(listen)
    except RuntimeError:
        raise OSError(
            f"the gateway cannot listen for gRPC on {listen}: "
            "the address is in use, or is not one of this machine's"
        ) from None
    return server


def _handler(
    method: MethodDescriptor, channel: grpc.aio.Channel, gate: Gate, streams: limits.StreamShares
) -> "grpc.RpcMethodHandler[bytes, bytes]":
    opener, handler = {
        (False, False): (channel.unary_unary, grpc.unary_unary_rpc_method_handler),
        (False, True): (channel.unary_stream, grpc.unary_stream_rpc_method_handler),
        (True, False): (channel.stream_unary, grpc.stream_unary_rpc_method_handler),
        (True, True): (channel.stream_stream, grpc.stream_stream_rpc_method_handler),
    }[method.client_streaming, method.server_streaming]
    forward = partial(_forward, opener(method_path(method)), method)

    async def counted(request: bytes, context: grpc.aio.ServicerContext[bytes, bytes]) -> None:
        # The service's own count misses a file that it has sent and that still waits here.
        with streams.of(method).holding(await gate.party(context)):
            await forward(request, context)

    return handler(counted if method.output_type is FileChunk.DESCRIPTOR else forward)


async def _forward(
    begin: Any,
    method: MethodDescriptor,
    request: Any,
    context: grpc.aio.ServicerContext[bytes, bytes],
) -> bytes | None:
    """`request` is one message or an iterator of them, as `begin` expects."""
    metadata = tuple(context.invocation_metadata() or ())
    single = None if method.client_streaming else request
    call = begin(single, timeout=context.time_remaining(), metadata=metadata)
    if method.client_streaming:
        start_writing(request, call)
    reply: bytes | None = None
    try:
        if initial := tuple(await call.initial_metadata()):
            await context.send_initial_metadata(initial)
        if method.server_streaming:
            async for message in call:
                await context.write(message)
        else:
            reply = await call
        context.set_trailing_metadata(tuple(await call.trailing_metadata()))
    except grpc.aio.AioRpcError as error:
        text = public_message(error, method)
        await context.abort(error.code(), text, tuple(error.trailing_metadata()))
    finally:
        call.cancel()
    return reply
