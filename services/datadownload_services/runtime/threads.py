"""Bridges between the event loop and blocking code."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from concurrent.futures import Executor
from typing import TypeVar

T = TypeVar("T")

_LONGEST_RUN = 0.003


async def in_thread(call: Callable[[], T], threads: Executor | None = None) -> T:
    """Like `asyncio.to_thread`, but a cancellation waits for the thread.

    The caller can then close the files and cursors that the thread was using.
    """
    result = asyncio.get_running_loop().run_in_executor(threads, call)
    try:
        return await asyncio.shield(result)
    except asyncio.CancelledError:
        await asyncio.gather(result, return_exceptions=True)
        raise


async def in_thread_if(is_large: bool, call: Callable[[], T]) -> T:
    """For a little work, the hop to a thread costs more than the work."""
    return await in_thread(call) if is_large else call()


async def from_thread(values: Iterator[T]) -> AsyncGenerator[T, None]:
    """Advance a blocking iterator in a thread. None of its values may be None."""
    while (value := await in_thread(lambda: next(values, None))) is not None:
        yield value


async def from_thread_if(is_large: bool, values: Iterator[T]) -> AsyncGenerator[T, None]:
    """Small steps run on the loop, which gets a turn every few milliseconds.

    In a thread, each of Arrow's many short calls would hand the interpreter's lock over and back.
    """
    until = time.monotonic() + _LONGEST_RUN
    while (value := await in_thread_if(is_large, lambda: next(values, None))) is not None:
        yield value
        if time.monotonic() > until:
            await asyncio.sleep(0)
            until = time.monotonic() + _LONGEST_RUN


def from_loop(values: AsyncIterator[T], loop: asyncio.AbstractEventLoop) -> Iterator[T]:
    """In a thread, advance an iterator that belongs to the loop. None of its values may be None."""

    async def advance() -> T | None:
        return await anext(values, None)

    while (value := asyncio.run_coroutine_threadsafe(advance(), loop).result()) is not None:
        yield value
