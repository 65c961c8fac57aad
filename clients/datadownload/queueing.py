"""Waiting for room in the server's queue of package jobs."""

import math
from collections.abc import Awaitable, Callable

from datadownload import v1
from datadownload.channel import Backoff
from datadownload.errors import ResourceExhausted
from datadownload.progress import OnProgress, Progress

# The same status also refuses a request that is too large, which waiting does not help.
_NO_ROOM = ("TOO_MANY_JOBS", "QUEUE_FULL")


async def when_there_is_room(
    create: Callable[[], Awaitable[v1.Package]], on_progress: OnProgress | None
) -> v1.Package:
    """Ask until the job is taken, however long the jobs ahead of it last."""
    backoff = Backoff(lambda: math.inf)
    while True:
        try:
            return await create()
        except ResourceExhausted as refusal:
            if refusal.reason not in _NO_ROOM:
                raise
            if on_progress:
                on_progress(Progress("queueing", 0, 0))
            await backoff.wait(refusal)
