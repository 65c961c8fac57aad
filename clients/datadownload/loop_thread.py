"""An event loop on a thread of its own, for callers that block."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import Context
from typing import TypeVar, TypeVarTuple

_Result = TypeVar("_Result")
_Values = TypeVarTuple("_Values")


class _Loop(asyncio.SelectorEventLoop):
    """Drops callbacks once it is closed.

    gRPC has one queue of completions for the whole process. That of a cancelled call may come out
    after its loop has closed, and whichever loop passed it on would log a traceback.
    """

    def call_soon_threadsafe(
        self,
        callback: Callable[[*_Values], object],
        *args: *_Values,
        context: Context | None = None,
    ) -> asyncio.Handle:
        try:
            return super().call_soon_threadsafe(callback, *args, context=context)
        except RuntimeError:
            return asyncio.Handle(callback, args, self)


class LoopThread:
    def __init__(self, clean_up: Callable[[], Awaitable[None]]) -> None:
        self._clean_up = clean_up
        self._loop = _Loop()
        self._stopping = asyncio.Event()
        self._calls: set[asyncio.Task[object]] = set()
        # Reentrant, because the garbage collector may close a client at any point.
        self._lock = threading.RLock()
        self._closed = False
        # Python waits for other threads before it runs the exit hook that stops this one.
        self._thread = threading.Thread(target=self._run, name="datadownload", daemon=True)
        self._thread.start()

    def submit(self, call: Callable[[], Awaitable[_Result]]) -> Future[_Result]:
        """Start a call. Cancelling the future cancels it."""
        with self._lock:
            if self._closed:
                raise RuntimeError("the client is closed")
            return asyncio.run_coroutine_threadsafe(self._track(call), self._loop)

    def notify(self, callback: Callable[[], object]) -> None:
        """Run a callback on the loop, if there still is one."""
        self._loop.call_soon_threadsafe(callback)

    def close(self) -> None:
        """Cancel the calls under way, and wait for them to release what they hold."""
        with self._lock:
            if not self._closed:
                self._closed = True
                self._loop.call_soon_threadsafe(self._stopping.set)
        if threading.current_thread() is not self._thread:
            self._thread.join()

    async def _track(self, call: Callable[[], Awaitable[_Result]]) -> _Result:
        if task := asyncio.current_task():
            self._calls.add(task)
            task.add_done_callback(self._calls.discard)
        return await call()

    def _run(self) -> None:
        # Not asyncio.run, which starts a thread as it ends. Python may refuse that while exiting.
        try:
            self._loop.run_until_complete(self._serve())
        finally:
            self._loop.close()

    async def _serve(self) -> None:
        await self._stopping.wait()
        for call in self._calls:
            # A second cancellation would interrupt its clean-up.
            if not call.cancelling():
                call.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)
        await self._clean_up()
        leftovers = asyncio.all_tasks() - {asyncio.current_task()}
        for task in leftovers:
            task.cancel()
        await asyncio.gather(*leftovers, return_exceptions=True)
        await self._loop.shutdown_asyncgens()
