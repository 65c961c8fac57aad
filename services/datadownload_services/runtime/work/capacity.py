"""How many more jobs a worker can take."""

import asyncio


class Capacity:
    def __init__(self, size: int) -> None:
        self.changed = asyncio.Event()
        self._taken = 0
        self.size = size

    @property
    def free(self) -> int:
        return self.size - self._taken

    def add(self, places: int) -> None:
        self._taken -= places
        self.changed.set()
