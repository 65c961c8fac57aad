"""Redis. It holds leases and wake-up calls only, so it may be emptied at any time."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from redis.asyncio import BlockingConnectionPool
from redis.asyncio import Redis as Redis
from redis.exceptions import RedisError

from datadownload_services.runtime.settings import StartupError

PREFIX = "data-download:"

# Starts a Lua script that needs the time. All replicas then judge expiry by one clock.
LUA_NOW = """
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
"""


@asynccontextmanager
async def connect_redis(url: str) -> AsyncIterator[Redis]:
    try:
        pool = BlockingConnectionPool.from_url(url, decode_responses=True, max_connections=64)
    except ValueError as error:
        raise StartupError(f"redis_url is not valid: {error}") from None
    async with Redis.from_pool(pool) as redis:
        try:
            await redis.ping()
        except RedisError as error:
            raise StartupError(f"cannot use Redis: {error}") from None
        yield redis
