"""What the workers that use one source share through Redis."""

import asyncio
from functools import partial

from redis.asyncio import Redis

from datadownload_services.runtime.settings import DAY
from datadownload_services.runtime.stores.leases import ExclusiveLeases
from datadownload_services.runtime.stores.redis import PREFIX
from datadownload_services.sources.sharing import SignIn
from datadownload_services.sources.store.throttle import Throttle

_SIGN_IN_POLL = 0.05


class AmongWorkers:
    """Many upstreams end an account's session at its next sign-in, so workers share one."""

    def __init__(self, redis: Redis, throttle: Throttle, ttl: float) -> None:
        self.slot = throttle.slot
        self._redis = redis
        self._leases = ExclusiveLeases(redis, "sign-in", ttl)

    async def token(self, account: str, refused: str, sign_in: SignIn) -> str:
        async with self._leases.held(account, partial(asyncio.sleep, _SIGN_IN_POLL)):
            key = f"{PREFIX}session:{account}"
            token = await self._redis.get(key)
            if not token or token == refused:
                token = await sign_in()
                await self._redis.set(key, token, ex=DAY)
            return str(token)
