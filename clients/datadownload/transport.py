"""What the generated stubs need in order to reach a server."""

from collections.abc import AsyncGenerator, AsyncIterable
from typing import Protocol, TypeVar

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

Reply = TypeVar("Reply", bound=Message)

# Deadlines, in seconds. A stream may carry many gigabytes or watch a long task.
CALL_DEADLINE = 60.0
STREAM_DEADLINE = 24 * 3600.0
# Room for a task of a million serials.
MAX_MESSAGE_BYTES = 32 * 1024 * 1024
# The reasons of refusals that come before a call has done anything, and pass as others end.
TOO_MANY_BODIES = "TOO_MANY_BODIES"
TOO_MANY_STREAMS = "TOO_MANY_STREAMS"


class Transport(Protocol):
    """Carries calls, and raises `ApiError` for every failure, its own included."""

    async def call(
        self, method: MethodDescriptor, request: Message, reply: type[Reply]
    ) -> Reply: ...

    def stream(
        self, method: MethodDescriptor, request: Message, reply: type[Reply]
    ) -> AsyncGenerator[Reply, None]:
        """Closing the generator cancels the call."""

    async def upload(
        self, method: MethodDescriptor, requests: AsyncIterable[Message], reply: type[Reply]
    ) -> Reply: ...

    async def close(self) -> None: ...
