"""Calls over gRPC."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Sequence
from typing import Any, NoReturn

import grpc
from google.protobuf import any_pb2
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.rpc import error_details_pb2, status_pb2

from datadownload.errors import ERROR_DOMAIN, ApiError, error_class
from datadownload.transport import CALL_DEADLINE, MAX_MESSAGE_BYTES, STREAM_DEADLINE, Reply

Metadata = Sequence[tuple[str, str]]

log = logging.getLogger(__name__)

STATUS_DETAILS_KEY = "grpc-status-details-bin"

_SERVICE_CONFIG = '{"loadBalancingConfig": [{"round_robin": {}}]}'
_CHANNEL_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    # Otherwise channels to one address share a connection.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.service_config", _SERVICE_CONFIG),
    # Notice a server that hangs, without waiting for a stream's deadline.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
)
# gRPC's own window grows until each stream that is not being read holds tens of megabytes.
_FIXED_WINDOW = (
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 1024 * 1024),
    ("grpc.http2.max_frame_size", 1024 * 1024),
)
# gRPC replaces a status whose details pass about 8 kB, and the message is sent twice, encoded.
_MAX_ERROR_BYTES = 1000

# With these codes, a message that gRPC wrote itself may hold the peer's address.
_LINK_FAULTS = {
    grpc.StatusCode.UNAVAILABLE: "cannot be reached; try again shortly",
    grpc.StatusCode.DEADLINE_EXCEEDED: "did not answer in time",
    grpc.StatusCode.CANCELLED: "dropped the call",
    grpc.StatusCode.INTERNAL: "broke off the call",
    grpc.StatusCode.UNKNOWN: "broke off the call",
}


def open_channel(
    target: str,
    credentials: grpc.ChannelCredentials | None = None,
    server_name: str | None = None,
    *,
    distant: bool = False,
) -> grpc.aio.Channel:
    """Connect to a gRPC target, spreading calls over all the addresses that it resolves to.

    A `distant` one is read as far ahead as the link needs, whatever memory that takes.
    """
    options = [*_CHANNEL_OPTIONS, *(() if distant else _FIXED_WINDOW)]
    if credentials:
        named = [("grpc.default_authority", server_name)] if server_name else []
        return grpc.aio.secure_channel(target, credentials, [*options, *named])
    return grpc.aio.insecure_channel(target, options)


def method_path(method: MethodDescriptor) -> str:
    return f"/{method.containing_service.full_name}/{method.name}"


def public_message(error: grpc.aio.AioRpcError, method: MethodDescriptor) -> str:
    """What a server may tell its own caller about a call of its own that failed."""
    if error.code() in _LINK_FAULTS and STATUS_DETAILS_KEY not in error.trailing_metadata():
        log.debug("%s failed: %s", method.full_name, error.details())
        return f"{method.containing_service.name} {_LINK_FAULTS[error.code()]}"
    return error.details() or error.code().name


async def abort(context: grpc.aio.ServicerContext[Any, Any], error: ApiError) -> NoReturn:
    """End a call that is being served, so that `GrpcTransport` raises the same error."""
    message = error.message.encode(errors="replace")[:_MAX_ERROR_BYTES].decode(errors="ignore")
    info = any_pb2.Any()
    info.Pack(
        error_details_pb2.ErrorInfo(
            reason=error.reason, domain=ERROR_DOMAIN, metadata=error.metadata
        )
    )
    details = status_pb2.Status(code=error.code, message=message, details=[info])
    await context.abort(
        grpc.StatusCode[error.status], message, ((STATUS_DETAILS_KEY, details.SerializeToString()),)
    )


class GrpcTransport:
    """`metadata` is asked for each call's headers, which carry the token.

    Servers pass errors on, so gRPC's own account of a broken link is left out unless `verbatim`.
    """

    def __init__(
        self, channel: grpc.aio.Channel, metadata: Callable[[], Metadata], *, verbatim: bool = False
    ) -> None:
        self._channel = channel
        self._metadata = metadata
        self._verbatim = verbatim

    async def call(self, method: MethodDescriptor, request: Message, reply: type[Reply]) -> Reply:
        send = self._channel.unary_unary(method_path(method), _serialise, reply.FromString)
        try:
            return await send(request, timeout=CALL_DEADLINE, metadata=tuple(self._metadata()))
        except grpc.aio.AioRpcError as error:
            raise self._translate(error, method) from None

    async def stream(
        self, method: MethodDescriptor, request: Message, reply: type[Reply]
    ) -> AsyncGenerator[Reply, None]:
        send = self._channel.unary_stream(method_path(method), _serialise, reply.FromString)
        call = send(request, timeout=STREAM_DEADLINE, metadata=tuple(self._metadata()))
        try:
            async for message in call:
                yield message
        except grpc.aio.AioRpcError as error:
            raise self._translate(error, method) from None
        finally:
            call.cancel()

    async def upload(
        self, method: MethodDescriptor, requests: AsyncIterable[Message], reply: type[Reply]
    ) -> Reply:
        send = self._channel.stream_unary(method_path(method), _serialise, reply.FromString)
        call = send(timeout=STREAM_DEADLINE, metadata=tuple(self._metadata()))
        writer = start_writing(requests, call)
        try:
            return await call
        except grpc.aio.AioRpcError as error:
            raise self._translate(error, method) from None
        except asyncio.CancelledError:
            if writer.done() and not writer.cancelled():
                writer.result()
            raise
        finally:
            call.cancel()
            await asyncio.gather(writer, return_exceptions=True)

    async def close(self) -> None:
        await self._channel.close(None)

    def _translate(self, error: grpc.aio.AioRpcError, method: MethodDescriptor) -> ApiError:
        info = error_details_pb2.ErrorInfo()
        details = error.trailing_metadata().get(STATUS_DETAILS_KEY)
        if isinstance(details, bytes):
            for detail in status_pb2.Status.FromString(details).details:
                detail.Unpack(info)
        message = (self._verbatim and error.details()) or public_message(error, method)
        return error_class(error.code().name)(message, reason=info.reason, metadata=info.metadata)


def start_writing(requests: AsyncIterable[Any], call: Any) -> asyncio.Task[None]:
    """Send a call's requests. If getting one fails, the task fails and the call is cancelled.

    Given the iterator itself, grpc.aio lets a write that fails after the server has refused the
    call replace that status with INTERNAL. So the writer is stopped as the status arrives.
    """

    async def write_all() -> None:
        try:
            async for request in requests:
                await call.write(request)
            await call.done_writing()
        except (grpc.aio.AioRpcError, asyncio.InvalidStateError):
            # The call's own status says why a write failed.
            return
        except Exception:
            call.cancel()
            raise

    writer = asyncio.create_task(write_all())
    call.add_done_callback(lambda _: asyncio.current_task() is writer or writer.cancel())
    return writer


def _serialise(message: Message) -> bytes:
    return message.SerializeToString()
