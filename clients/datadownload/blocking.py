"""Blocking methods, derived from async ones with their signatures and docstrings."""

import asyncio
import functools
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from concurrent.futures import Future
from contextlib import aclosing
from queue import SimpleQueue
from typing import Any, Concatenate, ParamSpec, TypeVar

from datadownload.loop_thread import LoopThread
from datadownload.progress import Progress

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

# Rows fetched before they are asked for, so that not every row waits for a change of threads.
_READ_AHEAD = 256


class Runner:
    """Owns the loop thread, and stops it when nothing can use it any more, or Python exits."""

    def __init__(self, clean_up: Callable[[], Awaitable[None]]) -> None:
        self.thread = LoopThread(clean_up)
        self.close = weakref.finalize(self, self.thread.close)


class Blocking:
    """The blocking face of an async object."""

    def __init__(self, target: object, runner: Runner) -> None:
        self._target = target
        self._runner = runner


def call(
    method: Callable[Concatenate[Any, _Arguments], Awaitable[_Result]],
) -> Callable[Concatenate[Blocking, _Arguments], _Result]:
    @functools.wraps(method)
    def blocking(self: Blocking, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        # Progress is handed back to the calling thread, where a callback may use the client.
        updates: SimpleQueue[Progress | None] = SimpleQueue()
        on_progress: Any = kwargs.get("on_progress")
        if on_progress:
            kwargs["on_progress"] = updates.put
        target = self._target
        future = self._runner.thread.submit(lambda: method(target, *args, **kwargs))
        try:
            future.add_done_callback(lambda _: updates.put(None))
            while update := updates.get():
                on_progress(update)
            return _outcome(future)
        finally:
            future.cancel()

    return blocking


def iterate(
    method: Callable[Concatenate[Any, _Arguments], AsyncGenerator[_Result, None]],
) -> Callable[Concatenate[Blocking, _Arguments], Generator[_Result, None, None]]:
    @functools.wraps(method)
    def blocking(
        self: Blocking, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> Generator[_Result, None, None]:
        rows: SimpleQueue[_Result | None] = SimpleQueue()
        room = asyncio.Semaphore(_READ_AHEAD)
        target, thread = self._target, self._runner.thread

        async def pump() -> None:
            async with aclosing(method(target, *args, **kwargs)) as source:
                async for row in source:
                    rows.put(row)
                    await room.acquire()

        future = thread.submit(pump)
        try:
            future.add_done_callback(lambda _: rows.put(None))
            while (row := rows.get()) is not None:
                thread.notify(room.release)
                yield row
            _outcome(future)
        finally:
            future.cancel()

    return blocking


def _outcome(future: Future[_Result]) -> _Result:
    if future.cancelled():
        raise RuntimeError("the client is closed")
    return future.result()
