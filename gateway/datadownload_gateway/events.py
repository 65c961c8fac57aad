"""A stream of messages as server-sent events."""

import asyncio
from collections.abc import AsyncIterator

from google.protobuf.message import Message
from starlette.types import Send

from datadownload.errors import ApiError, Unavailable
from datadownload_gateway import bodies
from datadownload_gateway.refusals import error_json

# Well inside the minute after which proxies commonly drop a silent connection.
KEEP_ALIVE_SECONDS = 15.0

_HEADERS = ((b"content-type", b"text/event-stream"), (b"x-accel-buffering", b"no"))


async def send_events(messages: AsyncIterator[Message], send: Send, stop: asyncio.Event) -> None:
    """An error before the first message is raised, so that it gets its HTTP status."""

    async def write(text: bytes, *, last: bool = False) -> None:
        await send({"type": "http.response.body", "body": text + b"\n\n", "more_body": not last})

    async def following() -> Message | None:
        arrival = asyncio.ensure_future(anext(messages, None))
        stopping = asyncio.create_task(stop.wait())
        waits = (arrival, stopping)
        try:
            while True:
                await asyncio.wait(
                    waits, timeout=KEEP_ALIVE_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                if arrival.done():
                    return arrival.result()
                if stopping.done():
                    # A watch may last for hours, so a drain does not wait for it.
                    raise Unavailable("the gateway is stopping; watch again")
                await write(b": keep-alive")
        finally:
            for wait in waits:
                wait.cancel()
            # The stream cannot be closed while a task is still inside it.
            await asyncio.gather(*waits, return_exceptions=True)

    message = await anext(messages, None)
    await send({"type": "http.response.start", "status": 200, "headers": list(_HEADERS)})
    try:
        while message is not None:
            await write(b"data: " + await bodies.encode(message))
            message = await following()
    except ApiError as error:
        await write(b"event: error\ndata: " + error_json(error).encode(), last=True)
    else:
        # Tells a whole stream from one that a proxy closed early.
        await write(b": end", last=True)
