"""A source's caps on concurrent requests and on rate, shared by all workers through Redis.

Even spacing alone does not keep to a rate as the upstream counts it, since requests are delayed
unevenly on their way. So each also takes one of the window's places, until a whole window after it
has surely arrived.
"""

import asyncio
import math
import random
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from redis.asyncio import Redis

from datadownload_services.runtime.background import attempt, renewing, running
from datadownload_services.runtime.ids import new_token
from datadownload_services.runtime.observe import metrics
from datadownload_services.runtime.stores.redis import LUA_NOW, PREFIX

# Gives 0 to a request that may go, -1 if every slot is taken, or the milliseconds to wait.
_ENTER = (
    LUA_NOW
    + """
local slots, turn_key, window = KEYS[1], KEYS[2], KEYS[3]
local token, ttl, spacing, places = ARGV[1], ARGV[2], tonumber(ARGV[4]), tonumber(ARGV[5])
redis.call('ZREMRANGEBYSCORE', slots, '-inf', now)
if redis.call('ZCARD', slots) >= tonumber(ARGV[3]) then return -1 end
if spacing > 0 then
    local turn = tonumber(redis.call('GET', turn_key) or 0)
    if turn > now then return math.ceil(turn - now) end
    redis.call('ZREMRANGEBYSCORE', window, '-inf', now - 1)
    if redis.call('ZCARD', window) >= places then
        return math.min(redis.call('ZRANGE', window, 0, 0, 'WITHSCORES')[2] - now + 1, 50)
    end
    redis.call('ZADD', window, now + spacing * places + 2000, token)
    -- A few milliseconds of lateness are made up for, or a high rate would never be reached.
    local next_turn = string.format('%.3f', math.max(turn, now - 5) + spacing)
    redis.call('SET', turn_key, next_turn, 'PX', math.ceil(spacing) + 10)
end
redis.call('ZADD', slots, now + ttl, token)
return 0
"""
)
_STAY = LUA_NOW + "redis.call('ZADD', KEYS[1], now + ARGV[2], ARGV[1])"
_ARRIVED = LUA_NOW + "redis.call('ZADD', KEYS[3], 'XX', 'LT', now + ARGV[2], ARGV[1])"
_LONGEST_POLL = 0.05
# A request that has no answer yet counts as having arrived after this long.
_TRAVEL_TIME = 0.25


class Throttle:
    def __init__(
        self, redis: Redis, source: str, *, slots: int, per_second: float | None, ttl: float
    ) -> None:
        self._redis = redis
        self._keys = [f"{PREFIX}{use}:{source}" for use in ("requests", "next-request", "window")]
        spacing_ms, places = (1000 / per_second, max(int(per_second), 1)) if per_second else (0, 0)
        self._limits = [slots, spacing_ms, places]
        self._window_ms = math.ceil(spacing_ms * places)
        self._ttl = ttl
        self._waits = metrics.UPSTREAM_WAIT_SECONDS.labels(source)
        self._enter = redis.register_script(_ENTER)
        self._stay = redis.register_script(_STAY)
        self._arrived = redis.register_script(_ARRIVED)
        # Requests queue here in order, so Redis is polled only for slots of other processes.
        self._local = asyncio.Semaphore(slots)
        self._entering = asyncio.Semaphore(1 if per_second else slots)

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        token, ttl_ms, began = new_token(), int(self._ttl * 1000), time.monotonic()
        async with self._local:
            try:
                async with self._entering:
                    while wait_ms := await self._enter(self._keys, [token, ttl_ms, *self._limits]):
                        full = wait_ms < 0
                        await asyncio.sleep(
                            _LONGEST_POLL * random.random() if full else wait_ms / 1e3
                        )
                self._waits.observe(time.monotonic() - began)
                stay = partial(self._stay, self._keys, [token, ttl_ms])
                async with renewing(self._ttl, stay), self._in_window(token):
                    yield
            finally:
                await attempt(lambda: self._redis.zrem(self._keys[0], token))

    @asynccontextmanager
    async def _in_window(self, token: str) -> AsyncIterator[None]:
        if not self._window_ms:
            yield
            return
        arrived = partial(attempt, partial(self._arrived, self._keys, [token, self._window_ms]))

        async def arrive_unanswered() -> None:
            await asyncio.sleep(_TRAVEL_TIME)
            await arrived()

        try:
            async with running(arrive_unanswered()):
                yield
        finally:
            await arrived()
