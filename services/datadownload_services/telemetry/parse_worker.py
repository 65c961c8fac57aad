"""The parse worker: claims a batch, parses it in a thread, and commits all that follows at once."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Self

import structlog

from datadownload_services.runtime.background import attempt, running
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.ids import new_token
from datadownload_services.runtime.keeper import Keeper
from datadownload_services.runtime.observe import metrics
from datadownload_services.runtime.outages import is_outage
from datadownload_services.runtime.stores.postgres import Pool
from datadownload_services.runtime.threads import in_thread
from datadownload_services.runtime.work.records import ClaimLost
from datadownload_services.telemetry.gnss.events import MAX_PAYLOAD, parse
from datadownload_services.telemetry.store.event_writing import EventBatch
from datadownload_services.telemetry.store.parse_queue import Claimed, Failure, ParseQueue

log = structlog.get_logger()

_POLL_INTERVAL = 0.1
_OUTAGE_DELAY = 1.0
_RELEASE_TIMEOUT = 2.0
# A batch of large messages is parsed and committed in parts, to bound its memory.
_PART_BYTES = 512 * 1024


class ParseWorker:
    def __init__(self, pool: Pool, queue: ParseQueue, clock: Clock) -> None:
        self._pool = pool
        self._queue = queue
        self._clock = clock
        self._stop, self._stopped = asyncio.Event(), asyncio.Event()
        # Of a claim that may still hold messages.
        self._token = ""
        self._claims = Keeper[str](lambda tokens: queue.renew(*tokens))

    @asynccontextmanager
    async def working(self) -> AsyncIterator[Self]:
        """Leaving this hands back whatever is still held, so `drain` first."""
        try:
            async with running(self._work()):
                yield self
        finally:
            await attempt(lambda: asyncio.wait_for(self._hand_back(), _RELEASE_TIMEOUT))

    async def drain(self, timeout: float) -> None:
        self._stop.set()
        await _wait(self._stopped, timeout)

    async def measure(self) -> None:
        await self._queue.measure()

    async def _work(self) -> None:
        while not self._stop.is_set():
            try:
                await self._hand_back()
                pause = 0 if await self._take_batch() else _POLL_INTERVAL
            except ClaimLost:
                # It has lapsed, or some of it is being replayed. The rest goes back.
                pause = 0
            except Exception as error:
                if is_outage(error):
                    log.warning("parsing postponed", error=repr(error))
                else:
                    log.exception("parsing failed")
                pause = _OUTAGE_DELAY
            if pause:
                await _wait(self._stop, pause)
        self._stopped.set()

    async def _hand_back(self) -> None:
        if self._token:
            await self._queue.release(self._token)
            self._token = ""

    async def _take_batch(self) -> bool:
        """Whether anything was due."""
        # Noted first, since a claim may commit without its answer arriving.
        self._token = new_token()
        if batch := await self._queue.claim(self._token):
            async with self._claims.holding(self._token, self._queue.ttl):
                for part in _parts(batch):
                    await self._process(part)
        self._token = ""
        return bool(batch)

    async def _process(self, messages: Sequence[Claimed]) -> None:
        first = messages[0]
        if self._queue.gives_up(first):
            cause = "the workers that took it stopped before they had parsed it"
            await self._commit(messages, EventBatch(), {first.id: Failure(cause, is_final=True)})
            return
        payloads = await self._queue.payloads(messages, MAX_PAYLOAD + 1)
        try:
            await self._commit(messages, *await in_thread(partial(_parse, messages, payloads)))
        except Exception as error:
            if isinstance(error, ClaimLost) or is_outage(error):
                raise
            if len(messages) > 1:
                # Halving finds the message at fault, and lets the others through.
                await self._process(messages[: len(messages) // 2])
                await self._process(messages[len(messages) // 2 :])
                return
            log.exception("message failed", message_id=first.id, device_id=first.device_id)
            # Users read this, and an exception's text may name a table.
            cause = f"{type(error).__name__}; the worker's log has it under message {first.id}"
            await self._commit(messages, EventBatch(), {first.id: Failure(cause)})

    async def _commit(
        self, messages: Sequence[Claimed], events: EventBatch, failures: Mapping[int, Failure]
    ) -> None:
        async with self._pool.acquire() as connection, connection.transaction():
            await self._queue.settle(connection, self._token, messages, failures)
            await events.write(connection, self._clock())
        metrics.PARSE_ATTEMPTS.labels("succeeded").inc(len(messages) - len(failures))
        metrics.PARSE_ATTEMPTS.labels("failed").inc(len(failures))
        metrics.PARSE_RETRIES.inc(sum(message.attempts > 1 for message in messages))
        metrics.PARSE_EVENTS.inc(events.count)


def _parse(
    messages: Sequence[Claimed], payloads: Sequence[bytes]
) -> tuple[EventBatch, dict[int, Failure]]:
    batch, failures = EventBatch(), {}
    for message, payload in zip(messages, payloads, strict=True):
        events, excess = parse(payload, message.received_at)
        batch.add(message, events)
        if excess:
            failures[message.id] = Failure(excess, is_final=True)
    return batch, failures


def _parts(batch: Sequence[Claimed]) -> Iterator[list[Claimed]]:
    part: list[Claimed] = []
    size = 0
    for message in batch:
        if part and size + message.size > _PART_BYTES:
            yield part
            part, size = [], 0
        part.append(message)
        size += message.size
    yield part


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
