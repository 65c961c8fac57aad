"""Limits on what the gRPC front reads. A message's size is known only once it has all arrived."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import ExitStack, aclosing
from typing import Any

import grpc

from datadownload.errors import ApiError, Unauthenticated
from datadownload.grpc_transport import GrpcTransport, abort
from datadownload.transport import TOO_MANY_BODIES
from datadownload.v1.stubs import AccountService
from datadownload_gateway import limits
from datadownload_gateway.refusals import TooSlow
from datadownload_gateway.senders import sender

Context = grpc.aio.ServicerContext[Any, Any]

# A small message travels with its headers, so it has arrived by then.
_PROMPT_SECONDS = 0.1
_SLOW_READS = 2
_STRANGERS = "strangers"


class Gate(grpc.aio.ServerInterceptor):
    """Makes every method one that takes a stream, since gRPC reads those only when asked."""

    def __init__(self, channels: Mapping[str, grpc.aio.Channel], bodies: limits.Shares) -> None:
        self._channels = channels
        self._bodies = bodies
        rule = f"a user may have {_SLOW_READS} requests that are still arriving"
        self._slow_reads = limits.Shares(_SLOW_READS, TOO_MANY_BODIES, rule, 3 * _SLOW_READS)

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        if (inner := await continuation(handler_call_details)) is None:
            return None
        handle = inner.unary_unary or inner.unary_stream or inner.stream_unary
        handle, parse = handle or inner.stream_stream, inner.request_deserializer or bytes

        async def requests(context: Context) -> AsyncGenerator[Any, None]:
            while True:
                with ExitStack() as held:
                    if (message := await self._read(context, held)) is None:
                        return
                    yield parse(message)

        async def guarded(_: object, context: Context) -> Any:
            try:
                async with aclosing(requests(context)) as messages:
                    request = (
                        messages if inner.request_streaming else await anext(messages, parse(b""))
                    )
                    replies = handle(request, context)
                    if not inspect.isasyncgen(replies):
                        return await replies
                    async for reply in replies:
                        await context.write(reply)
            except ApiError as error:
                await abort(context, error)

        make = grpc.stream_unary_rpc_method_handler
        if inner.response_streaming:
            make = grpc.stream_stream_rpc_method_handler
        return make(guarded, None, inner.response_serializer)

    async def party(self, context: Context) -> str:
        """Callers who cannot be identified share what one user gets."""
        try:
            return await self._sender(context)
        except ApiError:
            return _STRANGERS

    async def _read(self, context: Context, held: ExitStack) -> bytes | None:
        reading = asyncio.ensure_future(context.read())
        try:
            await asyncio.wait([reading], timeout=_PROMPT_SECONDS)
            if not reading.done():
                await self._wait_for_slow(reading, context)
        finally:
            reading.cancel()
        if not isinstance(message := reading.result(), bytes):
            return None
        if len(message) > limits.SMALL_BODY_BYTES:
            held.enter_context(self._bodies.holding(await self._sender(context), len(message)))
        return message

    async def _wait_for_slow(self, reading: asyncio.Future[Any], context: Context) -> None:
        party = await self.party(context)
        seconds = limits.BODY_SILENCE_SECONDS if party == _STRANGERS else limits.BODY_SECONDS
        if not reading.done():
            with self._slow_reads.holding(party):
                await asyncio.wait([reading], timeout=seconds)
        if not reading.done():
            raise TooSlow(f"the request did not arrive within {seconds:g} s")

    async def _sender(self, context: Context) -> str:
        token = [
            (k, str(v)) for k, v in context.invocation_metadata() or () if k == "authorization"
        ]
        if not token:
            raise Unauthenticated("send a token as `authorization: Bearer TOKEN`")
        channel = self._channels[AccountService.DESCRIPTOR.full_name]
        return await sender(AccountService(GrpcTransport(channel, lambda: token)))
