"""The gRPC server, and the one place that adds access checks, logs and error mapping to a call."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import grpc
import structlog
from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import Message
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from datadownload.errors import TRANSIENT, ApiError, Internal, Unavailable
from datadownload.grpc_transport import abort
from datadownload.transport import MAX_MESSAGE_BYTES
from datadownload_gateway import limits
from datadownload_services.runtime.background import every, running
from datadownload_services.runtime.ids import new_token
from datadownload_services.runtime.observe import metrics, tracing
from datadownload_services.runtime.outages import is_outage
from datadownload_services.runtime.reach import has_lost_rights
from datadownload_services.runtime.rpc.access import Caller, Gatekeeper
from datadownload_services.runtime.rpc.health import Health, Probe
from datadownload_services.runtime.rpc.holders import acting_for
from datadownload_services.runtime.rpc.peers import BULK_KEY, REQUEST_ID_KEY, TASK_ID_KEY
from datadownload_services.runtime.rpc.precedence import Precedence
from datadownload_services.runtime.rpc.tls import server_credentials
from datadownload_services.runtime.rpc.tokens import USER_TOKEN_PREFIX
from datadownload_services.runtime.settings import GrpcSettings, StartupError

log = structlog.get_logger()

Context = grpc.aio.ServicerContext[Any, Any]

_OPTIONS = (
    # Otherwise two servers share a port without a word.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.http2.max_ping_strikes", 0),
    # A fixed window. gRPC's own grows until each waiting upload holds tens of megabytes.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 2 * 1024 * 1024),
    ("grpc.http2.max_frame_size", 2 * 1024 * 1024),
    # Let go of a stream whose client has vanished, and with it of any lease that it holds.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
)
# A stream may last for days, so its caller is checked again after this long.
_RIGHTS_STAND = 1.0
# One that has nothing to send is checked too, since a new grant may give it something.
_QUIET_CHECK_INTERVAL = 2.0
_RIGHTS_CHANGED = "the caller's rights have changed; ask again"
_SMALL_REPLY_BYTES = 256 * 1024
_PROBE_INTERVAL = 2.0


@dataclass(frozen=True)
class Service:
    descriptor: ServiceDescriptor
    # Has a method `snake_case_name(request, caller)` for each RPC.
    rpc: object
    gatekeeper: Gatekeeper
    # Of the stores that the service needs.
    probes: Sequence[Probe]


class _Watches:
    """Watch streams need not end by themselves, so a drain sends their callers elsewhere."""

    def __init__(self) -> None:
        self._open: set[asyncio.Timeout] = set()
        self._deadline: float | None = None

    @asynccontextmanager
    async def until_drain(self) -> AsyncIterator[None]:
        limit = asyncio.timeout_at(self._deadline)
        try:
            async with limit:
                self._open.add(limit)
                yield
        except TimeoutError:
            if limit.expired():
                raise Unavailable("the server is shutting down; watch again") from None
            raise
        finally:
            self._open.discard(limit)

    def end(self) -> None:
        self._deadline = 0
        for limit in self._open:
            limit.reschedule(self._deadline)


class _Method:
    def __init__(
        self,
        service: Service,
        method: MethodDescriptor,
        watches: _Watches,
        streams: limits.StreamShares,
        precedence: Precedence,
    ) -> None:
        self._precedence = precedence
        self._streams = streams
        self._method = method
        self._name = f"{method.containing_service.name}/{method.name}"
        self._watches = watches if method.name.startswith("Watch") else None
        self._gatekeeper = service.gatekeeper
        self._handle = getattr(service.rpc, re.sub(r"(?<!^)(?=[A-Z])", "_", method.name).lower())

    def handler(self) -> "grpc.RpcMethodHandler[Any, Any]":
        parse = message_factory.GetMessageClass(self._method.input_type).FromString
        serialise = message_factory.GetMessageClass(self._method.output_type).SerializeToString
        if self._method.server_streaming:
            return grpc.unary_stream_rpc_method_handler(self._stream, parse, serialise)
        if self._method.client_streaming:
            return grpc.stream_unary_rpc_method_handler(self._call, parse, serialise)
        return grpc.unary_unary_rpc_method_handler(self._call, parse, serialise)

    async def _call(self, request: Any, context: Context) -> Message:
        metadata = _metadata(context)
        if BULK_KEY in metadata:
            await self._precedence.give()
        # Checking the token is part of the call, so its form has to tell.
        is_users = metadata.get("authorization", "").startswith(f"Bearer {USER_TOKEN_PREFIX}")
        with self._precedence.taken() if is_users else nullcontext():
            async with self._admitted(request, context, metadata) as caller:
                reply: Message = await self._handle(request, caller)
                return reply

    async def _stream(self, request: Any, context: Context) -> None:
        async with (
            self._admitted(request, context, _metadata(context)) as caller,
            self._watches.until_drain() if self._watches else nullcontext(),
            self._until_rights_change(caller)
            if self._watches and not caller.service
            else nullcontext(),
            aclosing(self._handle(request, caller)) as replies,
        ):
            patience = None
            if caller.user.id and not caller.service:
                # A stream that is ended while stalled still holds a chunk, until its client leaves.
                give_back = self._streams.of(self._method).take(caller.user.id)
                context.add_done_callback(lambda _: give_back())  # type: ignore[arg-type]
                patience = limits.CHUNK_STALL_SECONDS
            checked = time.monotonic()
            async for reply in replies:
                # A service's rights never change.
                if not caller.service and time.monotonic() - checked > _RIGHTS_STAND:
                    await self._check_again(caller)
                    checked = time.monotonic()
                try:
                    async with asyncio.timeout(patience):
                        await context.write(reply)
                except TimeoutError:
                    raise Unavailable("the stream was not being read; open it again") from None
                except grpc.aio.InternalError:
                    # The client left in the middle of the write.
                    return
                if patience and len(getattr(reply, "data", b"")) > _SMALL_REPLY_BYTES:
                    await asyncio.sleep(self._streams.pause_between_chunks(caller.user.id))

    async def _check_again(self, caller: Caller) -> None:
        """Any change may alter what a watch shows, but only a loss ends a download."""
        now = await self._gatekeeper.again(caller)
        if now != caller if self._watches else has_lost_rights(caller.user, now.user):
            raise Unavailable(_RIGHTS_CHANGED)

    @asynccontextmanager
    async def _until_rights_change(self, caller: Caller) -> AsyncIterator[None]:
        async def check() -> None:
            # A caller who is refused now is told why when they watch again.
            with suppress(ApiError):
                found = caller
                while found == caller:
                    # All at one moment, so that those with one credential share a lookup.
                    await asyncio.sleep(-time.monotonic() % _QUIET_CHECK_INTERVAL)
                    with suppress(*TRANSIENT):
                        found = await self._gatekeeper.again(caller)
            limit.reschedule(0)

        limit = asyncio.timeout(None)
        try:
            async with limit, running(check()):
                yield
        except TimeoutError:
            if limit.expired():
                raise Unavailable(_RIGHTS_CHANGED) from None
            raise

    @asynccontextmanager
    async def _admitted(
        self, request: Any, context: Context, metadata: Mapping[str, str]
    ) -> AsyncIterator[Caller]:
        request_id = metadata.get(REQUEST_ID_KEY, "")[:128] or new_token()
        structlog.contextvars.bind_contextvars(request_id=request_id)
        if task_id := metadata.get(TASK_ID_KEY):
            structlog.contextvars.bind_contextvars(task_id=task_id[:128])
        began, caller, status = time.monotonic(), Caller(), "CANCELLED"
        parent = metadata.get(tracing.TRACEPARENT, "")
        try:
            with tracing.span(self._name, "SERVER", parent, {"request.id": request_id}):
                authorization = metadata.get("authorization", "")
                caller = await self._gatekeeper.admit(self._method, request, authorization)
                acting_for.set(caller.principal)
                yield caller
            status = "OK"
        except Exception as error:
            failure = public_error(error)
            status = failure.status
            await abort(context, failure)
        finally:
            seconds = time.monotonic() - began
            metrics.RPC_SECONDS.labels(self._name, status).observe(seconds)
            (log.debug if caller.service else log.info)(
                "call",
                rpc=self._method.full_name,
                user=caller.user.name,
                service=caller.service,
                status=status,
                ms=round(seconds * 1000, 1),
            )


def _metadata(context: Context) -> dict[str, str]:
    return {key: str(value) for key, value in context.invocation_metadata() or ()}


def public_error(error: Exception) -> ApiError:
    """What the caller is told. Anything unforeseen may name a table or a key, so it is logged."""
    if isinstance(error, ApiError):
        return error
    if is_outage(error):
        log.warning("a store is unavailable", error=repr(error))
        return Unavailable("a store is unavailable; try again shortly")
    log.error("call failed", exc_info=error)
    request_id = structlog.contextvars.get_contextvars()["request_id"]
    return Internal(f"internal error; the server's log has it under request {request_id}")


@asynccontextmanager
async def serving(
    services: Sequence[Service], settings: GrpcSettings, drain_timeout: float
) -> AsyncIterator[None]:
    listen, credentials, options = settings.listen, server_credentials(settings.tls), [*_OPTIONS]
    if settings.max_connection_age:
        options.append(("grpc.max_connection_age_ms", int(settings.max_connection_age * 1000)))
    server, watches = grpc.aio.server(options=options), _Watches()
    status = Health({service.descriptor.full_name: service.probes for service in services})
    streams, precedence = limits.StreamShares(), Precedence()
    for service in services:
        handlers = {
            method.name: _Method(service, method, watches, streams, precedence).handler()
            for method in service.descriptor.methods
        }
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(service.descriptor.full_name, handlers)]
        )
    health_pb2_grpc.add_HealthServicer_to_server(status.servicer, server)
    names = [service.descriptor.full_name for service in services]
    reflection.enable_server_reflection(
        [*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    try:
        if credentials:
            server.add_secure_port(listen, credentials)
        else:
            server.add_insecure_port(listen)
    except RuntimeError:
        raise StartupError(f"cannot listen on {listen}: is the port in use?") from None
    await status.update()
    await server.start()
    try:
        async with running(every(_PROBE_INTERVAL, status.update)):
            yield
    finally:
        await status.servicer.enter_graceful_shutdown()
        watches.end()
        await server.stop(drain_timeout)
