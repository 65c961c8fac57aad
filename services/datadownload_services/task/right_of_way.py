"""Someone is probably waiting for a small task, so large ones step aside while it is new.

Fair turns are not enough for that. A small task makes some 25 round trips one after another, and
each is slow while bulk work keeps every process and store busy.
"""

import asyncio
from datetime import timedelta
from time import monotonic, process_time

from datadownload_services.runtime.clock import Clock
from datadownload_services.task.store.tasks import Tasks

# After this, a small task is waiting for its upstream rather than for us.
_NEW_FOR = timedelta(seconds=5)
# Seconds of stepping aside: those that a second of CPU earns, and the most that can be saved up.
_EARNED, _MOST_CREDIT = 2, 5.0
_POLL = 0.02


class RightOfWay:
    """Stepping aside is earned by using CPU.

    So small tasks cannot starve large ones, and work that only waits for its upstream goes on.
    """

    def __init__(self, tasks: Tasks, clock: Clock) -> None:
        self._tasks = tasks
        self._clock = clock
        self._credit = _MOST_CREDIT
        self._is_taken = False
        # A hundred fetches may be waiting, and only one of them keeps looking.
        self._first_in_line = asyncio.Lock()
        self._asked_at, self._cpu = monotonic() - _POLL, process_time()

    async def is_taken(self) -> bool:
        now, cpu = monotonic(), process_time()
        if now - self._asked_at < _POLL:
            return self._is_taken
        change = self._asked_at - now if self._is_taken else _EARNED * (cpu - self._cpu)
        self._credit = min(max(self._credit + change, -_MOST_CREDIT), _MOST_CREDIT)
        self._asked_at, self._cpu = now, cpu
        since = self._clock() - _NEW_FOR
        self._is_taken = self._credit > 0 and await self._tasks.any_small_since(since)
        return self._is_taken

    async def give(self) -> None:
        if await self.is_taken():
            async with self._first_in_line:
                while await self.is_taken():  # noqa: ASYNC110
                    await asyncio.sleep(_POLL)
