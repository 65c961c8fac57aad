"""Turns concurrent single calls into batch calls."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextvars import Context, copy_context
from dataclasses import dataclass
from typing import Generic, TypeVar

from datadownload_services.runtime.background import attempt
from datadownload_services.runtime.fairness import current_party
from datadownload_services.runtime.outages import is_outage

In = TypeVar("In")
Out = TypeVar("Out")


@dataclass(frozen=True, slots=True)
class _Call(Generic[In, Out]):
    value: In
    weight: int
    result: asyncio.Future[Out]
    context: Context
    party: str


class Batcher(Generic[In, Out]):
    """Calls that arrive while a batch is under way form the next, so nobody waits on a timer.

    `run` gives a result or an error for each value, in order, and must be safe to repeat after it
    raises. A batch of several callers acts for none of them, and a bad value fails only its own
    caller. A batch ends with the value that takes its weight to `most`. When more are waiting, the
    parties share it, so that a small task does not queue behind a large one. A full batch gains
    nothing by waiting, so it goes while fewer than `at_once` are under way. Each batch first waits
    for `pause`.
    """

    def __init__(
        self,
        run: Callable[[list[In]], Awaitable[Sequence[Out | Exception]]],
        most: int = 1000,
        weigh: Callable[[In], int] = lambda _: 1,
        pause: Callable[[], Awaitable[None]] | None = None,
        at_once: int = 1,
    ) -> None:
        self._at_once = at_once
        self._pause = pause
        self._run = run
        self._most = most
        self._weigh = weigh
        self._waiting = list[_Call[In, Out]]()
        self._weight_waiting = 0
        self._under_way = set[asyncio.Task[None]]()

    async def __call__(self, value: In) -> Out:
        result: asyncio.Future[Out] = asyncio.get_running_loop().create_future()
        weight = self._weigh(value)
        self._waiting.append(_Call(value, weight, result, copy_context(), current_party()))
        self._weight_waiting += weight
        self._begin_if_due()
        return await result

    def _begin_if_due(self) -> None:
        allowed = self._at_once if self._weight_waiting >= self._most else 1
        if self._waiting and len(self._under_way) < allowed:
            self._under_way.add(flush := asyncio.create_task(self._flush(), context=Context()))
            flush.add_done_callback(self._ended)

    def _ended(self, flush: asyncio.Task[None]) -> None:
        self._under_way.remove(flush)
        if not flush.cancelled():
            self._begin_if_due()

    async def _flush(self) -> None:
        if self._pause:
            await attempt(self._pause)
        if batch := self._take():
            context = batch[0].context if len(batch) == 1 else Context()
            await asyncio.create_task(self._settle(batch), context=context)

    def _take(self) -> list[_Call[In, Out]]:
        """In the order of their arrival."""
        calls, seen, rounds = self._waiting, Counter[str](), []
        for call in calls:
            rounds.append(seen[call.party])
            seen[call.party] += 1
        chosen, weight = set(), 0
        for place in sorted(range(len(calls)), key=rounds.__getitem__):
            chosen.add(place)
            if (weight := weight + calls[place].weight) >= self._most:
                break
        self._waiting = [call for place, call in enumerate(calls) if place not in chosen]
        self._weight_waiting -= weight
        return [calls[place] for place in sorted(chosen)]

    async def _settle(self, batch: Sequence[_Call[In, Out]]) -> None:
        outputs = await each_or_error(self._run, [call.value for call in batch])
        for call, output in zip(batch, outputs, strict=True):
            if call.result.done():
                continue
            if isinstance(output, Exception):
                call.result.set_exception(output)
            else:
                call.result.set_result(output)


async def each_or_error(
    run: Callable[[list[In]], Awaitable[Sequence[Out | Exception]]], values: list[In]
) -> list[Out | Exception]:
    """If `run` raises, halving finds the values at fault. An outage is nobody's fault."""
    try:
        return [output for _, output in zip(values, await run(values), strict=True)]
    except Exception as error:
        if len(values) < 2 or is_outage(error):
            return [error] * len(values)
    half = len(values) // 2
    return await each_or_error(run, values[:half]) + await each_or_error(run, values[half:])


def batched(run: Callable[[list[In]], Awaitable[object]]) -> Batcher[In, None]:
    """For a batch call that gives nothing back."""

    async def run_all(values: list[In]) -> list[None]:
        await run(values)
        return [None] * len(values)

    return Batcher(run_all)
