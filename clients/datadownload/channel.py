"""The client's way to the server: opened on first use, and patient with passing faults."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from contextlib import aclosing

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from datadownload.backoff import Backoff
from datadownload.connection import Connection
from datadownload.errors import TRANSIENT, ApiError, ResourceExhausted, Unavailable
from datadownload.transport import TOO_MANY_BODIES, TOO_MANY_STREAMS, Reply, Transport

DEFAULT_RETRY_SECONDS = 60.0

# A server that has never answered is more likely a wrong address than one that is restarting.
_FIRST_CONTACT_SECONDS = 2.0
_BACKOFF = Backoff(0.05, longest=2, jitter=(0.5, 1))
_READS = ("Get", "BatchGet", "List", "Stat")
# These never end, so waiting for their places to be free could last for ever.
_ENDLESS = ("WatchDevice", "WatchDevices")


class Retrying:
    """Spaces out the attempts of one operation, until it has been failing for too long."""

    def __init__(self, patience: Callable[[], float]) -> None:
        self._patience = patience
        self.reset()

    def reset(self) -> None:
        """The operation has made progress."""
        self._failing_since: float | None = None
        self._waits = 0

    async def wait(self, fault: ApiError) -> None:
        """Pause before the next attempt, or raise `fault` if there should be none."""
        now = time.monotonic()
        if self._failing_since is None:
            self._failing_since = now
        if now - self._failing_since >= self._patience():
            raise fault
        await asyncio.sleep(_BACKOFF.delay(self._waits))
        self._waits += 1


class Channel:
    """A transport that repeats the calls that are safe to repeat."""

    def __init__(self, connection: Connection, retry_seconds: float) -> None:
        self.address = connection.address
        self._connection = connection
        self._retry_seconds = retry_seconds
        self._transport: Transport | None = None
        self._answered = False
        self._closed = False

    def retrying(self) -> Retrying:
        first_contact = min(self._retry_seconds, _FIRST_CONTACT_SECONDS)
        return Retrying(lambda: self._retry_seconds if self._answered else first_contact)

    async def call(self, method: MethodDescriptor, request: Message, reply: type[Reply]) -> Reply:
        repeatable = method.name.startswith(_READS) or bool(getattr(request, "request_id", ""))
        retrying, room = self.retrying(), Retrying(lambda: self._retry_seconds)
        while True:
            try:
                answer = await self._open().call(method, request, reply)
            except TRANSIENT as fault:
                if not repeatable:
                    raise
                await retrying.wait(fault)
            except ResourceExhausted as refusal:
                if refusal.reason != TOO_MANY_BODIES:
                    raise
                await room.wait(refusal)
            else:
                self._answered = True
                return answer

    async def stream(
        self, method: MethodDescriptor, request: Message, reply: type[Reply]
    ) -> AsyncGenerator[Reply, None]:
        """Waits its turn while the user has as many streams open as the server allows."""
        patient = self._retry_seconds and method.name not in _ENDLESS
        room = Retrying(lambda: math.inf if patient else self._retry_seconds)
        while True:
            try:
                async with aclosing(self._open().stream(method, request, reply)) as messages:
                    async for message in messages:
                        self._answered = True
                        yield message
            except ResourceExhausted as refusal:
                if refusal.reason not in (TOO_MANY_STREAMS, TOO_MANY_BODIES):
                    raise
                await room.wait(refusal)
            else:
                return

    async def upload(
        self, method: MethodDescriptor, requests: AsyncIterable[Message], reply: type[Reply]
    ) -> Reply:
        return await self._open().upload(method, requests, reply)

    async def watch(
        self, open_stream: Callable[[], AsyncGenerator[Reply, None]], final: Callable[[Reply], bool]
    ) -> AsyncGenerator[Reply, None]:
        """Follow a Watch stream, across breaks, up to its final message."""
        retrying = self.retrying()
        while True:
            ended = False
            try:
                # Reading on to the end of the stream keeps its connection for the next call.
                async with aclosing(open_stream()) as messages:
                    async for message in messages:
                        retrying.reset()
                        ended = final(message)
                        yield message
                fault: ApiError = Unavailable("the server ended the watch early")
            except TRANSIENT as error:
                fault = error
            if ended:
                return
            await retrying.wait(fault)

    async def close(self) -> None:
        self._closed = True
        transport, self._transport = self._transport, None
        if transport:
            await transport.close()

    def _open(self) -> Transport:
        if self._closed:
            raise RuntimeError("the client is closed")
        # A gRPC channel belongs to the loop that makes it, and a client may be made before that.
        self._transport = self._transport or self._connection.open()
        return self._transport
