"""Wake-up calls for workers, through taskiq on a Redis stream.

A message carries no work, so losing, trimming or repeating one does no harm.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from redis.asyncio import Redis
from taskiq import TaskiqMessage
from taskiq.receiver import Receiver
from taskiq_redis import RedisStreamBroker

from datadownload_services.runtime.background import attempt, every, running
from datadownload_services.runtime.stores.redis import PREFIX

_TASK_NAME = "data-download:wake"
_RECONNECT_DELAY = 0.5
_HANG_UP_AFTER = 1.0
# A stop waits for the read under way.
_READ_MILLISECONDS = 500


class _WakeBroker(RedisStreamBroker):
    async def listen(self) -> AsyncGenerator[Any, None]:
        """Without acknowledging or reclaiming, which leaks a connection when it is cancelled."""
        reader = self.consumer_group_name, self.consumer_name
        async with Redis(connection_pool=self.connection_pool) as redis:
            while True:
                streams: Any = await redis.xreadgroup(
                    *reader, {self.queue_name: ">"}, count=1, block=_READ_MILLISECONDS, noack=True
                )
                for _, [(_, message)] in streams:
                    yield message[b"data"]


class Queue:
    def __init__(self, name: str, broker: RedisStreamBroker) -> None:
        self.name = name
        self._broker = broker

    async def wake(self) -> None:
        """Call this after the commit. If it fails, a sweep wakes a worker instead."""
        await attempt(self._send)

    async def _send(self) -> None:
        message = TaskiqMessage(
            task_id=self._broker.id_generator(), task_name=_TASK_NAME, labels={}, args=[], kwargs={}
        )
        await self._broker.kick(self._broker.formatter.dumps(message))

    async def listen(self, on_wake: Callable[[], Awaitable[None]], stop: asyncio.Event) -> None:
        """Take one message at a time, so that a busy worker leaves the others to its peers."""

        async def wake() -> None:
            await attempt(on_wake)

        async def receive() -> None:
            # Emptying Redis removes the consumer group, which this declares again.
            await self._broker.startup()
            await Receiver(self._broker, max_async_tasks=1, run_startup=False).listen(stop)

        async def hang_up() -> None:
            # taskiq cancels its read once, and waits for ever if Redis's client swallows that.
            await stop.wait()
            await every(_HANG_UP_AFTER, self._broker.connection_pool.disconnect)

        self._broker.register_task(wake, _TASK_NAME)
        async with running(hang_up()):
            while not stop.is_set():
                await attempt(receive)
                if not stop.is_set():
                    await asyncio.sleep(_RECONNECT_DELAY)


@asynccontextmanager
async def connect_queue(redis_url: str, name: str) -> AsyncIterator[Queue]:
    broker = _WakeBroker(
        redis_url,
        queue_name=f"{PREFIX}queue:{name}",
        consumer_group_name=f"{PREFIX}workers",
        consumer_id="0",
        maxlen=16,
        approximate=False,
    )
    try:
        yield Queue(name, broker)
    finally:
        await broker.connection_pool.disconnect()
