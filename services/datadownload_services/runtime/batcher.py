"""Turns concurrent single calls into batch calls."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextvars import Context, copy_context
from dataclasses import dataclass
from typing import Generic, TypeVar

from datadownload_services.runtime.outages import is_outage
from datadownload_services.runtime.rpc.paging import MAX_PAGE_SIZE

In = TypeVar("In")
Out = TypeVar("Out")


@dataclass(frozen=True)
class _Call(Generic[In, Out]):
    value: In
    result: asyncio.Future[Out]
    context: Context


class Batcher(Generic[In, Out]):
    """Calls that arrive while a batch is under way form the next, so nobody waits on a timer.

    `run` gives one result for each value, in order, and must be safe to repeat after it raises.
    A batch of several callers acts for none of them, and a bad value fails only its own caller.
    """

    def __init__(self, run: Callable[[list[In]], Awaitable[Sequence[Out]]]) -> None:
        self._run = run
        self._waiting: list[_Call[In, Out]] = []
        self._flusher: asyncio.Task[None] | None = None

    async def __call__(self, value: In) -> Out:
        result: asyncio.Future[Out] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Call(value, result, copy_context()))
        if self._flusher is None or self._flusher.done():
            self._flusher = asyncio.create_task(self._flush(), context=Context())
        return await result

    async def _flush(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:MAX_PAGE_SIZE], self._waiting[MAX_PAGE_SIZE:]
            context = batch[0].context if len(batch) == 1 else Context()
            await asyncio.create_task(self._settle(batch), context=context)

    async def _settle(self, batch: Sequence[_Call[In, Out]]) -> None:
        try:
            outputs = await self._run([call.value for call in batch])
            for call, output in zip(batch, outputs, strict=True):
                if not call.result.done():
                    call.result.set_result(output)
        except Exception as error:
            if len(batch) > 1 and not is_outage(error):
                await self._settle(batch[: len(batch) // 2])
                await self._settle(batch[len(batch) // 2 :])
                return
            for call in batch:
                if not call.result.done():
                    call.result.set_exception(error)
