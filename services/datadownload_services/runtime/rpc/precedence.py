"""Lets users' calls go before the calls that workers make for large tasks.

A user's call makes some ten round trips to the stores, and each would queue behind a batch.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

# A call that is older than this is slow for reasons of its own, and is not waited for.
_PRECEDES_FOR = 0.2


class Precedence:
    def __init__(self, precedes_for: float = _PRECEDES_FOR) -> None:
        self._precedes_for = precedes_for
        # Each user's call under way, and when its precedence ends.
        self._calls: dict[asyncio.Future[None], float] = {}

    @contextmanager
    def taken(self) -> Iterator[None]:
        ended = asyncio.get_running_loop().create_future()
        self._calls[ended] = monotonic() + self._precedes_for
        try:
            yield
        finally:
            del self._calls[ended]
            ended.set_result(None)

    async def give(self) -> None:
        """Calls that begin meanwhile are not waited for, so users cannot starve the workers."""
        now = monotonic()
        if young := {call: until for call, until in self._calls.items() if until > now}:
            await asyncio.wait(young, timeout=max(young.values()) - now)
