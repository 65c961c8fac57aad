"""Bridges between the event loop and blocking code."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from concurrent.futures import Executor
from typing import TypeVar

T = TypeVar("T")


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


async def from_thread(values: Iterator[T]) -> AsyncGenerator[T, None]:
    """Advance a blocking iterator in a thread. None of its values may be None."""
    while (value := await in_thread(lambda: next(values, None))) is not None:
        yield value


def from_loop(values: AsyncIterator[T], loop: asyncio.AbstractEventLoop) -> Iterator[T]:
    """In a thread, advance an iterator that belongs to the loop. None of its values may be None."""

    async def advance() -> T | None:
        return await anext(values, None)

    while (value := asyncio.run_coroutine_threadsafe(advance(), loop).result()) is not None:
        yield value
