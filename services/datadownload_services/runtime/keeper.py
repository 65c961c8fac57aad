"""Keeps what lapses by itself, such as a lease or a claim, for as long as a block of code runs."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import Context
from functools import partial
from typing import Generic, TypeVar

from datadownload_services.runtime.background import attempt

T = TypeVar("T")


class Keeper(Generic[T]):
    """One call renews all that is held, often enough that one missed renewal loses nothing."""

    def __init__(
        self,
        renew: Callable[[list[T]], Awaitable[object]],
        release: Callable[[T], Awaitable[object]] | None = None,
    ) -> None:
        self._renew = renew
        self._release = release
        self._held: dict[object, T] = {}
        self._next: asyncio.TimerHandle | asyncio.Task[None] | None = None

    @asynccontextmanager
    async def holding(self, thing: T, ttl: float) -> AsyncIterator[None]:
        """If the release fails, the thing lapses after `ttl`."""
        self._held[hold := object()] = thing
        if self._next is None:
            self._schedule(ttl)
        try:
            yield
        finally:
            del self._held[hold]
            if self._next and not self._held:
                self._next.cancel()
                self._next = None
            if self._release:
                await attempt(partial(self._release, thing))

    def _schedule(self, ttl: float) -> None:
        def begin() -> None:
            self._next = asyncio.create_task(self._renew_all(ttl))

        self._next = asyncio.get_running_loop().call_later(ttl / 3, begin, context=Context())

    async def _renew_all(self, ttl: float) -> None:
        await attempt(partial(self._renew, list(self._held.values())))
        # On Python 3.11, a Redis call swallows a cancellation that comes just as it has written.
        if self._next is asyncio.current_task():
            self._schedule(ttl)
