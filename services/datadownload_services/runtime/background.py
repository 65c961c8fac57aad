"""Work that goes on beside a block of code."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any

import structlog

from datadownload_services.runtime.outages import is_outage

log = structlog.get_logger()

Step = Callable[[], Awaitable[object]]

_CANCEL_AGAIN_AFTER = 1.0


async def attempt(step: Step) -> None:
    """Run a step whose failure is no reason to stop, because something else makes up for it."""
    try:
        await step()
    except Exception as error:
        name = getattr(step, "__qualname__", repr(step))
        if is_outage(error):
            log.warning("step postponed", step=name, error=repr(error))
        else:
            log.exception("step failed", step=name)


async def cancel_all(tasks: Iterable[asyncio.Future[Any]]) -> None:
    pending = list(tasks)
    for task in pending:
        task.cancel()
    await asyncio.gather(*pending, return_exceptions=True)


@asynccontextmanager
async def running(*jobs: Coroutine[Any, Any, object]) -> AsyncIterator[None]:
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        yield
    finally:
        # On Python 3.11, a Redis call swallows a cancellation that comes just as it has written.
        while unfinished := [task for task in tasks if task.cancel()]:
            await asyncio.wait(unfinished, timeout=_CANCEL_AGAIN_AFTER)
        await asyncio.gather(*tasks, return_exceptions=True)


async def every(interval: float, step: Step) -> None:
    while True:
        await asyncio.sleep(interval)
        await attempt(step)


async def forever(step: Step, pause: float = 0.5) -> None:
    """Keep a long-running step alive, such as a subscription."""
    while True:
        await attempt(step)
        await asyncio.sleep(pause)


@asynccontextmanager
async def renewing(ttl: float, renew: Step) -> AsyncIterator[None]:
    """Renew something often enough that one missed renewal does not lose it."""
    async with running(every(ttl / 3, renew)):
        yield
