"""Wake-up calls for workers, through taskiq on a Redis stream.

A message carries no work, so losing, trimming or repeating one does no harm.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from taskiq import AcknowledgeType, TaskiqMessage
from taskiq.receiver import Receiver
from taskiq_redis import RedisStreamBroker

from datadownload_services.runtime.background import attempt, every, running
from datadownload_services.runtime.redis import PREFIX

_TASK_NAME = "data-download:wake"
_RECONNECT_DELAY = 0.5
_HANG_UP_AFTER = 1.0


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
            await Receiver(
                self._broker,
                max_async_tasks=1,
                run_startup=False,
                ack_type=AcknowledgeType.WHEN_RECEIVED,
            ).listen(stop)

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
    broker = RedisStreamBroker(
        redis_url,
        queue_name=f"{PREFIX}queue:{name}",
        consumer_group_name=f"{PREFIX}workers",
        consumer_id="0",
        xread_count=1,
        # A stop waits for the read under way.
        xread_block=500,
        maxlen=16,
        approximate=False,
    )
    try:
        yield Queue(name, broker)
    finally:
        await broker.connection_pool.disconnect()
