"""Intake beside a subscriber that only counts, and downloads from the archive."""

import asyncio
import hashlib
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg
from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from benchmarks.gnss_messages import SIZE, mixed_messages
from benchmarks.product import Product, running_product
from benchmarks.results import Result
from benchmarks.usage import measuring
from datadownload_services.local.stores import BROKER, STORES, running_stores
from datadownload_services.telemetry.store import messages
from datadownload_services.telemetry.subscription import IN_FLIGHT

_MESSAGES, _DEVICES = 40_000, 200
_DAY_MESSAGES = 86_400
_OLD = datetime(2020, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class _Bench:
    product: Product
    database: "asyncpg.Connection[asyncpg.Record]"
    variables: Mapping[str, str]

    @contextmanager
    def client(self, name: str = "") -> Iterator[Client]:
        """Connected with the ingestor's window. With a name, its session lasts."""
        address = urlsplit(self.variables["DATADOWNLOAD_MQTT__URL"])
        client = Client(CallbackAPIVersion.VERSION2, name, protocol=MQTTv5)
        client.username_pw_set(
            *(self.variables[f"DATADOWNLOAD_MQTT__{key}"] for key in ("USERNAME", "PASSWORD"))
        )
        properties = Properties(PacketTypes.CONNECT)
        properties.SessionExpiryInterval, properties.ReceiveMaximum = 600, IN_FLIGHT
        client.connect(address.hostname, address.port, clean_start=not name, properties=properties)
        try:
            yield client
        finally:
            client.disconnect()
            client.loop_stop()

    def publish(self, root: str, payloads: Sequence[bytes]) -> None:
        with self.client() as client:
            client.loop_start()
            for number in range(_MESSAGES):
                topic, payload = (
                    f"{root}/D{number % _DEVICES}/raw",
                    payloads[number % len(payloads)],
                )
                sent = client.publish(topic, payload, 1)
                if number % 1000 == 999:
                    sent.wait_for_publish()

    @contextmanager
    def paused(self, name: str) -> Iterator[None]:
        process = self.product.processes[name]
        process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            process.send_signal(signal.SIGCONT)


@asynccontextmanager
async def _running(upstream: str) -> AsyncIterator[_Bench]:
    with tempfile.TemporaryDirectory(prefix="datadownload-bench-") as scratch:
        Path(scratch, "archive").mkdir()  # noqa: ASYNC240
        async with running_stores(Path(scratch), [STORES[0], BROKER]) as stores:
            variables = {
                **stores.settings,
                "DATADOWNLOAD_TELEMETRY__ARCHIVE_DIR": f"{scratch}/archive",
            }
            async with running_product(upstream, variables) as product:
                database = await asyncpg.connect(variables["DATADOWNLOAD_POSTGRES_URL"])
                try:
                    yield _Bench(product, database, variables)
                finally:
                    await database.close()


async def intake(upstream: str) -> AsyncIterator[Result]:
    """Each drains a queue that was filled beforehand, so the publisher takes no CPU from it."""
    payloads = mixed_messages(500)
    async with _running(upstream) as bench:
        bare = await asyncio.to_thread(_counted, bench, payloads)
        yield Result("A subscriber that only counts", bare, "msg/s")
        with bench.paused("parse-worker"):
            rate, detail = await _ingested(bench, payloads)
        yield Result(
            "Intake", rate, "msg/s", at_least=3000, detail=f"{rate / bare:.0%} of it\n{detail}"
        )
        rate, detail = await _ingested(bench, payloads)
        yield Result("Intake beside a busy parser", rate, "msg/s", at_least=3000, detail=detail)


def _counted(bench: _Bench, payloads: Sequence[bytes]) -> float:
    subscribed, done, arrivals = threading.Event(), threading.Event(), list[float]()

    def count(*_: object) -> None:
        arrivals.append(time.perf_counter())
        if len(arrivals) == _MESSAGES:
            done.set()

    with bench.client("bare") as client:
        client.on_subscribe = lambda *_: subscribed.set()
        client.subscribe("bare/+/raw", 1)
        client.loop_start()
        subscribed.wait()
    bench.publish("bare", payloads)
    with bench.client("bare") as client:
        client.on_message = count
        client.loop_start()
        done.wait()
    return _MESSAGES / (arrivals[-1] - arrivals[0])


async def _ingested(bench: _Bench, payloads: Sequence[bytes]) -> tuple[float, str]:
    query = "SELECT coalesce(max(id), 0) FROM data_download_raw_message"
    before = await bench.database.fetchval(query)
    with bench.paused("ingestor"):
        await asyncio.to_thread(bench.publish, "terminal", payloads)
        began = time.perf_counter()
    with measuring(bench.product) as usage:
        while await bench.database.fetchval(query) < before + _MESSAGES:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        seconds = time.perf_counter() - began
    return _MESSAGES / seconds, f"{usage.cpu}\n{usage.memory}"


async def download(upstream: str) -> AsyncIterator[Result]:
    payloads, peaks = mixed_messages(500), []
    async with _running(upstream) as bench:
        digests = await _archive_days(bench, payloads, 10)
        for days in (1, 10):
            with tempfile.TemporaryDirectory() as scratch, measuring(bench.product) as usage:
                began = time.perf_counter()
                info = await bench.product.client.devices.save_raw(
                    "BASE", end=_OLD + timedelta(days), output=Path(scratch, "raw.txt")
                )
                seconds = time.perf_counter() - began
            assert (info.size, info.sha256) == (days * _DAY_MESSAGES * SIZE, digests[days - 1])
            peaks.append(usage.peaks)
            name, detail = f"Download of {info.size / 1e6:,.0f} MB", f"{usage.cpu}\n{usage.memory}"
            yield Result(name, info.size / 1e6 / seconds, "MB/s", at_least=100, detail=detail)
    growth = max(peaks[1][name] / peaks[0][name] for name in peaks[0])
    yield Result("Ten times the download: peak memory", growth, "×", at_most=1.5)


async def _archive_days(bench: _Bench, payloads: Sequence[bytes], days: int) -> list[str]:
    """A message a second. Gives the SHA-256 of everything up to the end of each day."""
    sha256, digests = hashlib.sha256(), []
    for start in range(0, days * _DAY_MESSAGES, 2400):
        batch = [
            messages.Message("BASE", "t", 1, False, _OLD + timedelta(0, n), payloads[n % 499])
            for n in range(start, start + 2400)
        ]
        async with bench.database.transaction():
            await messages.store(bench.database, batch, simulated=True)
            await bench.database.execute(
                "UPDATE data_download_raw_message_parse SET state = 'succeeded', due_at = NULL "
                "WHERE due_at IS NOT NULL"
            )
        sha256.update(b"".join(message.payload for message in batch))
        if (start + 2400) % _DAY_MESSAGES == 0:
            digests.append(sha256.hexdigest())
    job = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "datadownload_services", "archive"),
        env={**os.environ, **bench.variables},
        stdout=asyncio.subprocess.PIPE,
    )
    assert (await job.communicate())[0].startswith(b"Files: %d." % days)
    return digests
