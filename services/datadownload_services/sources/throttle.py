"""A source's caps on concurrent requests and on rate, shared by all workers through Redis."""

import asyncio
import random
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from redis.asyncio import Redis

from datadownload_services.runtime import metrics
from datadownload_services.runtime.background import attempt, renewing
from datadownload_services.runtime.ids import new_token
from datadownload_services.runtime.redis import LUA_NOW, PREFIX

# Gives -1 if every slot is taken, else the milliseconds until this request's turn.
_ENTER = (
    LUA_NOW
    + """
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
if redis.call('ZCARD', KEYS[1]) >= tonumber(ARGV[3]) then return -1 end
redis.call('ZADD', KEYS[1], now + ARGV[2], ARGV[1])
if ARGV[4] == '0' then return 0 end
local turn = math.max(now, tonumber(redis.call('GET', KEYS[2]) or 0))
local next_turn = turn + ARGV[4]
redis.call('SET', KEYS[2], string.format('%.3f', next_turn), 'PX', math.ceil(next_turn - now) + 1)
return math.ceil(turn - now)
"""
)
_STAY = LUA_NOW + "redis.call('ZADD', KEYS[1], now + ARGV[2], ARGV[1])"
_LONGEST_POLL = 0.05


class Throttle:
    def __init__(
        self, redis: Redis, source: str, *, slots: int, per_second: float | None, ttl: float
    ) -> None:
        self._redis = redis
        self._keys = [f"{PREFIX}requests:{source}", f"{PREFIX}next-request:{source}"]
        self._limits = [slots, 1000 / per_second if per_second else 0]
        self._ttl = ttl
        self._waits = metrics.UPSTREAM_WAIT_SECONDS.labels(source)
        self._enter = redis.register_script(_ENTER)
        self._stay = redis.register_script(_STAY)
        # Requests queue here in order, so Redis is polled only for slots of other processes.
        self._local = asyncio.Semaphore(slots)

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        token, ttl_ms, began = new_token(), int(self._ttl * 1000), time.monotonic()
        async with self._local:
            while True:
                wait_ms = await self._enter(self._keys, [token, ttl_ms, *self._limits])
                if wait_ms >= 0:
                    break
                await asyncio.sleep(random.uniform(0, _LONGEST_POLL))
            try:
                async with renewing(self._ttl, partial(self._stay, self._keys, [token, ttl_ms])):
                    await asyncio.sleep(wait_ms / 1000)
                    self._waits.observe(time.monotonic() - began)
                    yield
            finally:
                await attempt(lambda: self._redis.zrem(self._keys[0], token))
