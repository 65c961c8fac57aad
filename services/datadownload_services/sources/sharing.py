"""What all who use one source have in common: its caps, and the token of its sign-in."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Protocol

from redis.asyncio import Redis

from datadownload_services.runtime.background import attempt, renewing
from datadownload_services.runtime.settings import DAY
from datadownload_services.runtime.stores.leases import ExclusiveLeases, Held
from datadownload_services.runtime.stores.redis import PREFIX
from datadownload_services.sources.store.throttle import Throttle

SignIn = Callable[[], Awaitable[str]]

_SIGN_IN_POLL = 0.05


class Sharing(Protocol):
    def slot(self) -> AbstractAsyncContextManager[None]:
        """Hold this for each request, to keep within the caps."""

    async def token(self, account: str, refused: str, sign_in: SignIn) -> str:
        """The account's token, from `sign_in` unless somebody has one other than `refused`."""


class AmongWorkers:
    """Many upstreams end an account's session at its next sign-in, so workers share one."""

    def __init__(self, redis: Redis, throttle: Throttle, ttl: float) -> None:
        self.slot = throttle.slot
        self._redis = redis
        self._leases = ExclusiveLeases(redis, "sign-in", ttl)

    async def token(self, account: str, refused: str, sign_in: SignIn) -> str:
        while not isinstance(lease := (await self._leases.acquire([account]))[0], Held):  # noqa: ASYNC110
            await asyncio.sleep(_SIGN_IN_POLL)
        try:
            async with renewing(self._leases.ttl, partial(self._leases.renew, [lease])):
                key = f"{PREFIX}session:{account}"
                token = await self._redis.get(key)
                if not token or token == refused:
                    token = await sign_in()
                    await self._redis.set(key, token, ex=DAY)
                return str(token)
        finally:
            await attempt(partial(self._leases.release, lease))


class Alone:
    """For a command that needs no store, and makes one request at a time."""

    def __init__(self, per_second: float | None) -> None:
        self._pause = 1 / per_second if per_second else 0
        self._next_turn = 0.0

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        now = asyncio.get_running_loop().time
        await asyncio.sleep(self._next_turn - now())
        try:
            yield
        finally:
            self._next_turn = now() + self._pause

    async def token(self, account: str, refused: str, sign_in: SignIn) -> str:
        return await sign_in()
