"""Leases in Redis. They prevent wasted work; the stores' own checks prevent wrong data."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from redis.asyncio import Redis

from datadownload_services.runtime.batcher import Batcher, batched
from datadownload_services.runtime.ids import new_token
from datadownload_services.runtime.keeper import Keeper
from datadownload_services.runtime.observe import metrics
from datadownload_services.runtime.stores.redis import LUA_NOW, PREFIX

_ACQUIRE = (
    LUA_NOW
    + """
local outcomes = {}
for i, key in ipairs(KEYS) do
    if redis.call('HSETNX', key, 'token', ARGV[i + 1]) == 1 then
        redis.call('PEXPIRE', key, ARGV[1])
        outcomes[i] = -1
    else
        redis.call('HSETNX', key, 'awaited', now)
        outcomes[i] = tonumber(redis.call('HGET', key, 'round') or 0)
    end
end
return outcomes
"""
)
_RENEW = """
local held = {}
for i, key in ipairs(KEYS) do
    held[i] = 0
    if redis.call('HGET', key, 'token') == ARGV[2 * i] then
        redis.call('HSET', key, 'round', ARGV[2 * i + 1])
        held[i] = redis.call('PEXPIRE', key, ARGV[1])
    end
end
return held
"""
# Gives the milliseconds since another first asked for each lease, or -1 if none did.
_RELEASE = (
    LUA_NOW
    + """
local waits = {}
for i, key in ipairs(KEYS) do
    waits[i] = -1
    if redis.call('HGET', key, 'token') == ARGV[i] then
        local awaited = redis.call('HGET', key, 'awaited')
        redis.call('DEL', key)
        waits[i] = awaited and math.max(now - awaited, 0) or -1
    end
end
return waits
"""
)


@dataclass(frozen=True)
class Held:
    name: str
    token: str
    round_id: int = 0


@dataclass(frozen=True)
class Taken:
    # The holder's round, or 0 if it has not recorded one.
    round_id: int


class ExclusiveLeases:
    """One holder at a time for each name. `tell` gets the name of a freed one that was awaited."""

    def __init__(
        self,
        redis: Redis,
        namespace: str,
        ttl: float,
        tell: Callable[[str], Awaitable[object]] | None = None,
    ) -> None:
        self._tell = tell
        self._acquire_one = Batcher[str, Held | Taken](lambda names: self.acquire(names))
        self._keeper = Keeper(self.renew, batched(self.release))
        self.ttl = ttl
        self._ttl_ms = int(ttl * 1000)
        self._prefix = f"{PREFIX}{namespace}:"
        self._waits = metrics.LEASE_WAIT_SECONDS.labels(namespace)
        self._acquire = redis.register_script(_ACQUIRE)
        self._renew = redis.register_script(_RENEW)
        self._release = redis.register_script(_RELEASE)

    async def acquire(self, names: Sequence[str]) -> list[Held | Taken]:
        tokens = [new_token() for _ in names]
        outcomes = await self._acquire(
            [self._prefix + name for name in names], [self._ttl_ms, *tokens]
        )
        return [
            Held(name, token) if outcome < 0 else Taken(outcome)
            for name, token, outcome in zip(names, tokens, outcomes, strict=True)
        ]

    async def renew(self, leases: Sequence[Held]) -> list[bool]:
        """Extend the leases that are still held, note their rounds, and say which those are."""
        held = await self._renew(
            [self._prefix + lease.name for lease in leases],
            [
                self._ttl_ms,
                *(part for lease in leases for part in (lease.token, str(lease.round_id))),
            ],
        )
        return [bool(flag) for flag in held]

    async def release(self, leases: Sequence[Held]) -> None:
        keys = [self._prefix + lease.name for lease in leases]
        waits = await self._release(keys, [lease.token for lease in leases])
        for lease, awaited_ms in zip(leases, waits, strict=True):
            if awaited_ms >= 0:
                self._waits.observe(awaited_ms / 1000)
                if self._tell:
                    await self._tell(lease.name)

    @asynccontextmanager
    async def held(self, name: str, wait: Callable[[], Awaitable[object]]) -> AsyncIterator[Held]:
        """`wait` is called whenever somebody else has the lease, and may raise to give up."""
        while not isinstance(lease := await self._acquire_one(name), Held):
            await wait()
        async with self._keeper.holding(lease, self.ttl):
            yield lease


_MOVE = (
    LUA_NOW
    + """
local done = {}
for i = 1, #KEYS / 2 do
    local readers, deleting = KEYS[2 * i - 1], KEYS[2 * i]
    local token, move = ARGV[2 * i], ARGV[2 * i + 1]
    if move == 'leave' then
        done[i] = redis.call('ZREM', readers, token)
    elseif move == 'join' and redis.call('EXISTS', deleting) == 1 then
        done[i] = 0
    else
        redis.call('ZADD', readers, now + ARGV[1], token)
        done[i] = redis.call('PEXPIRE', readers, ARGV[1])
    end
end
return done
"""
)
_EXCLUDE = (
    LUA_NOW
    + """
redis.call('SET', KEYS[2], 1, 'PX', ARGV[1])
return redis.call('ZCOUNT', KEYS[1], now, '+inf')
"""
)


class BeingDeleted(Exception):
    """The object takes no new readers. Whatever pointed to it now points elsewhere."""


class ReaderLeases:
    """Any number of readers share an object, until its deletion shuts new ones out."""

    def __init__(self, redis: Redis, ttl: float) -> None:
        self._ttl = ttl
        self._move_script = redis.register_script(_MOVE)
        self._move = Batcher[tuple[str, str, str], int](self._move_all)
        self._exclude = redis.register_script(_EXCLUDE)
        self._keeper = Keeper[tuple[str, str]](
            lambda readers: asyncio.gather(*(self._move((*each, "stay")) for each in readers)),
            lambda reader: self._move((*reader, "leave")),
        )

    @asynccontextmanager
    async def shared(self, name: str) -> AsyncIterator[None]:
        token = new_token()
        if not await self._move((name, token, "join")):
            raise BeingDeleted
        async with self._keeper.holding((name, token), self._ttl):
            yield

    async def _move_all(self, moves: list[tuple[str, str, str]]) -> list[int]:
        keys = [key for name, _, _ in moves for key in self._keys(name)]
        arguments = [word for _, token, move in moves for word in (token, move)]
        return list(await self._move_script(keys, [int(self._ttl * 1000), *arguments]))

    async def exclude(self, name: str, duration: float) -> int:
        """Keep new readers out, and count those inside."""
        return int(await self._exclude(self._keys(name), [int((duration + self._ttl) * 1000)]))

    @staticmethod
    def _keys(name: str) -> list[str]:
        return [f"{PREFIX}readers:{name}", f"{PREFIX}deleting:{name}"]
