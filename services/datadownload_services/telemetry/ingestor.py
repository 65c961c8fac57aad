"""Takes messages from the broker to PostgreSQL, and acknowledges each after its commit."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import Self

import structlog
from paho.mqtt.client import MQTTMessage

from datadownload_services.runtime import metrics
from datadownload_services.runtime.background import running
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.outages import is_outage
from datadownload_services.runtime.postgres import AnyConnection
from datadownload_services.runtime.settings import MqttSettings
from datadownload_services.telemetry import messages
from datadownload_services.telemetry.exclusive import exclusively
from datadownload_services.telemetry.inbox import Inbox
from datadownload_services.telemetry.spans import EARLIEST
from datadownload_services.telemetry.subscription import BrokerLost, Subscription, tls_context
from datadownload_services.telemetry.topics import Topics

log = structlog.get_logger()

_PAUSE = 0.5
_SESSION_LOST = "the broker had lost the session, and with it any messages that it held"


class Ingestor:
    """It is connected to the broker only while it holds the lock, so the broker keeps the rest."""

    def __init__(self, settings: MqttSettings, postgres_url: str, ttl: float, clock: Clock) -> None:
        self._settings = settings
        self._tls = tls_context(settings)
        self._postgres_url = postgres_url
        self._ttl = ttl
        self._inbox = Inbox(Topics(settings.topic), clock)
        self._subscription: Subscription | None = None
        # "subscribed", "standing by", or what is wrong.
        self._status = ""
        self._has_tried, self._changed, self._stop, self._ended = (asyncio.Event() for _ in "1234")

    @asynccontextmanager
    async def working(self) -> AsyncIterator[Self]:
        async with running(self._run()):
            # Until the first subscription, a broker keeps nothing for it.
            await self._has_tried.wait()
            yield self

    async def drain(self, timeout: float) -> None:
        self._stop.set()
        self._changed.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._ended.wait(), timeout)

    async def measure(self) -> None:
        metrics.BROKER_CONNECTED.set(self._status == "subscribed")

    async def probe(self) -> None:
        if self._status not in ("subscribed", "standing by"):
            raise ConnectionError(self._status)

    async def _run(self) -> None:
        while not self._stop.is_set():
            try:
                async with exclusively(self._postgres_url, "ingestor", self._ttl) as database:
                    if database:
                        await self._serve(database)
                    else:
                        # Until its own last session has timed out, that may be the lock's holder.
                        self._inbox.expire(timedelta(seconds=3 * self._ttl))
                        self._note("standing by")
            except BrokerLost as error:
                self._note(f"the broker cannot be used: {error}", setting="mqtt.url")
            except Exception as error:
                if not is_outage(error):
                    log.exception("ingest failed")
                self._note(f"messages cannot be stored: {error!r}")
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stop.wait(), _PAUSE)
        self._ended.set()

    async def _serve(self, database: AnyConnection) -> None:
        database.add_termination_listener(lambda _: self._changed.set())
        last_arrival = await messages.last_arrival(database)
        self._inbox.continue_after(last_arrival)
        await self._store_all(database)
        subscription = Subscription(self._settings, self._tls, self._receive, self._changed.set)
        self._subscription = subscription
        try:
            async with subscription.opened():
                self._note("subscribed")
                if last_arrival > EARLIEST and not subscription.is_resumed:
                    log.warning(_SESSION_LOST, since=last_arrival.isoformat())
                while not (subscription.loss or self._stop.is_set()):
                    await self._turn(database, subscription)
                subscription.set_reading(False)
                await self._store_all(database)
                if subscription.loss:
                    raise BrokerLost(subscription.loss)
        finally:
            self._subscription = None
            (self._inbox.give_back if subscription.was_left else self._inbox.disown)()

    async def _turn(self, database: AnyConnection, subscription: Subscription) -> None:
        """No timer fills a batch: each takes what has arrived during the commit before it."""
        self._changed.clear()
        subscription.set_reading(not self._inbox.is_full)
        if await self._store_batch(database):
            return
        try:
            async with asyncio.timeout(self._ttl / 3):
                await self._changed.wait()
            if not database.is_closed():
                return
        except TimeoutError:
            pass
        await database.execute("SELECT 1", timeout=self._ttl)

    async def _store_all(self, database: AnyConnection) -> None:
        while await self._store_batch(database):
            pass

    async def _store_batch(self, database: AnyConnection) -> bool:
        if not (batch := self._inbox.oldest()):
            return False
        try:
            async with asyncio.timeout(self._ttl):
                stored = [arrival.message for arrival in batch]
                await messages.store(database, stored, simulated=self._settings.simulated)
        except Exception:
            metrics.INGEST_FAILURES.inc()
            raise
        self._inbox.remove_oldest(len(batch))
        if self._subscription:
            self._subscription.acknowledge(each.packet_id for each in batch if each.packet_id)
        metrics.INGESTED_MESSAGES.inc(len(batch))
        metrics.INGESTED_BYTES.inc(sum(len(message.payload) for message in stored))
        return True

    def _receive(self, message: MQTTMessage) -> None:
        self._inbox.add(message)
        if self._inbox.is_full and self._subscription:
            self._subscription.set_reading(False)

    def _note(self, status: str, **more: str) -> None:
        if status != self._status:
            is_well = status in ("subscribed", "standing by")
            (log.info if is_well else log.warning)(status, role="ingestor", **more)
        self._status = status
        self._has_tried.set()
