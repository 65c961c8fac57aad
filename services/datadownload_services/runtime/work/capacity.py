"""How many more jobs a worker can take."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

_TICK = 0.05
# A timer that fires later than this shows that the process is short of CPU.
_LATE = 0.003
_FEWEST_PLACES = 6


class Capacity:
    def __init__(self, size: int) -> None:
        self.changed = asyncio.Event()
        self._most = size
        self._taken = 0
        self.size = size

    @property
    def free(self) -> int:
        return self.size - self._taken

    @property
    def held_back(self) -> int:
        """Places that are closed for want of CPU."""
        return self._most - self.size

    def add(self, places: int) -> None:
        self._taken -= places
        self.changed.set()

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Let another job have this one's place while it only waits."""
        self.add(1)
        try:
            yield
        finally:
            self.add(-1)

    def adjust(self, *, short_of_cpu: bool) -> None:
        """Without CPU to spare, more jobs at once only make each slower, a newcomer's too."""
        if short_of_cpu:
            self.size = max(self.size // 2, min(self._most, _FEWEST_PLACES))
        elif self.size < self._most:
            self.size += 1
            self.changed.set()

    async def follow_load(self) -> None:
        while True:
            due = time.monotonic() + _TICK
            await asyncio.sleep(_TICK)
            self.adjust(short_of_cpu=time.monotonic() - due > _LATE)
