"""Turns concurrent single calls into batch calls."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from datadownload_services.runtime.paging import MAX_PAGE_SIZE

In = TypeVar("In")
Out = TypeVar("Out")


class Batcher(Generic[In, Out]):
    """Calls that arrive while a batch is under way form the next, so nobody waits on a timer.

    `run` gives one result for each value, in order.
    """

    def __init__(self, run: Callable[[list[In]], Awaitable[Sequence[Out]]]) -> None:
        self._run = run
        self._waiting: list[tuple[In, asyncio.Future[Out]]] = []
        self._flusher: asyncio.Task[None] | None = None

    async def __call__(self, value: In) -> Out:
        result: asyncio.Future[Out] = asyncio.get_running_loop().create_future()
        self._waiting.append((value, result))
        if self._flusher is None or self._flusher.done():
            self._flusher = asyncio.create_task(self._flush())
        return await result

    async def _flush(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:MAX_PAGE_SIZE], self._waiting[MAX_PAGE_SIZE:]
            try:
                outputs = await self._run([value for value, _ in batch])
                for (_, result), output in zip(batch, outputs, strict=True):
                    if not result.done():
                        result.set_result(output)
            except Exception as error:
                for _, result in batch:
                    if not result.done():
                        result.set_exception(error)
