"""Waiting at the server's limits on unfinished tasks and jobs."""

import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

from datadownload.channel import Retrying
from datadownload.errors import ResourceExhausted
from datadownload.progress import OnProgress, Progress

T = TypeVar("T")

# The same status also refuses a request that is too large, which waiting does not help.
_NO_ROOM = ("TOO_MANY_TASKS", "TOO_MANY_JOBS", "QUEUE_FULL")


async def when_there_is_room(
    create: Callable[[], Awaitable[T]], on_progress: OnProgress | None
) -> T:
    """Ask until the work is taken, however long the work ahead of it lasts."""
    retrying = Retrying(lambda: math.inf)
    while True:
        try:
            return await create()
        except ResourceExhausted as refusal:
            if refusal.reason not in _NO_ROOM:
                raise
            if on_progress:
                on_progress(Progress("queueing", 0, 0, refusal=refusal))
            await retrying.wait(refusal)
