"""Leases in Redis. They prevent wasted work; the stores' own checks prevent wrong data."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from redis.asyncio import Redis

from datadownload_services.runtime.background import attempt, renewing
from datadownload_services.runtime.batcher import Batcher
from datadownload_services.runtime.ids import new_token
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
# Gives the milliseconds since another first asked for the lease, or -1 if none did.
_RELEASE = (
    LUA_NOW
    + """
if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return -1 end
local awaited = redis.call('HGET', KEYS[1], 'awaited')
redis.call('DEL', KEYS[1])
return awaited and math.max(now - awaited, 0) or -1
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
    """One holder at a time for each name."""

    def __init__(self, redis: Redis, namespace: str, ttl: float) -> None:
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

    async def release(self, lease: Held) -> bool:
        """Free a lease, and say whether anyone asked for it meanwhile."""
        awaited_ms: int = await self._release([self._prefix + lease.name], [lease.token])
        if awaited_ms >= 0:
            self._waits.observe(awaited_ms / 1000)
        return awaited_ms >= 0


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
        self._move = Batcher(self._move_all)
        self._exclude = redis.register_script(_EXCLUDE)

    @asynccontextmanager
    async def shared(self, name: str) -> AsyncIterator[None]:
        token = new_token()
        if not await self._move((name, token, "join")):
            raise BeingDeleted
        try:
            async with renewing(self._ttl, partial(self._move, (name, token, "stay"))):
                yield
        finally:
            await attempt(partial(self._move, (name, token, "leave")))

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
