"""One parse worker on a backlog of GNSS messages, beside pynmeagps with pyrtcm."""

import asyncio
import io
import os
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path
from subprocess import PIPE, STDOUT

import psutil
from pynmeagps import NMEAReader
from pyrtcm import RTCMReader

from benchmarks.gnss_messages import mixed_messages
from benchmarks.results import Result
from datadownload_services.local.stores import STORES, running_stores
from datadownload_services.runtime.clock import utc_now
from datadownload_services.runtime.stores.postgres import Pool, connect_postgres
from datadownload_services.telemetry.gnss.events import parse
from datadownload_services.telemetry.store import messages

# A batch has a different device for each message, which is the most work for states.
_DEVICES, _EPOCHS = 500, 100


async def measure(_: str) -> AsyncIterator[Result]:
    payloads, now = mixed_messages(_EPOCHS), utc_now()
    sentences = sum(map(_read_with_libraries, payloads))
    async with _running_parser() as (pool, worker):
        await _store(pool, payloads)
        began, cpu_before = time.perf_counter(), sum(worker.cpu_times()[:2])
        waiting = "SELECT max(message_id) FROM data_download_raw_message_parse WHERE due_at NOTNULL"
        while await pool.fetchval(waiting):
            assert worker.status() != psutil.STATUS_ZOMBIE, "the parse worker has stopped"
            await asyncio.sleep(0.1)
        seconds, cpu = time.perf_counter() - began, sum(worker.cpu_times()[:2]) - cpu_before
        stored = await pool.fetchval("SELECT count(*) FROM data_download_device_event")
    # One summary for each message's frames.
    assert stored == (sentences + _EPOCHS) * _DEVICES
    ours = sentences / _cpu_seconds(lambda payload: parse(payload, now), payloads)
    theirs = sentences / _cpu_seconds(_read_with_libraries, payloads)
    detail = (
        f"{_DEVICES * _EPOCHS:,} messages, {stored:,} events in {seconds:.1f} s; "
        f"the worker took {cpu:.1f} CPU s\n"
        f"storing nothing: {ours:,.0f} a CPU second, and pynmeagps with pyrtcm {theirs:,.0f}"
    )
    rate = sentences * _DEVICES / seconds
    yield Result("Sentences parsed, with their events stored", rate, "/s", 10_000, detail=detail)


@asynccontextmanager
async def _running_parser() -> AsyncIterator[tuple[Pool, psutil.Process]]:
    postgres = [store for store in STORES if store.name == "postgres"]
    with tempfile.TemporaryDirectory(prefix="datadownload-bench-") as scratch:
        async with (
            running_stores(Path(scratch), postgres) as stores,
            connect_postgres(stores.environment["DATADOWNLOAD_POSTGRES_URL"]) as pool,
            _running_worker(stores.environment) as worker,
        ):
            yield pool, worker


@asynccontextmanager
async def _running_worker(environment: Mapping[str, str]) -> AsyncIterator[psutil.Process]:
    # The setting turns telemetry on. A parser never connects to the broker.
    settings = {**os.environ, **environment, "DATADOWNLOAD_MQTT__URL": "mqtt://127.0.0.1"}
    command = sys.executable, "-m", "datadownload_services", "serve", "parse-worker"
    child = await asyncio.create_subprocess_exec(*command, env=settings, stdout=PIPE, stderr=STDOUT)
    try:
        assert child.stdout
        line = await child.stdout.readline()
        assert b"ready" in line, line
        yield psutil.Process(child.pid)
    finally:
        if child.returncode is None:
            child.terminate()
        await child.communicate()


async def _store(pool: Pool, payloads: Sequence[bytes]) -> None:
    """In one transaction, so that parsing begins when this ends."""
    arrival = utc_now()
    async with pool.acquire() as connection, connection.transaction():
        for payload in payloads:
            batch = []
            for device in (f"BASE-{number:03}" for number in range(_DEVICES)):
                arrival += timedelta(microseconds=1)
                topic = f"terminal/{device}/raw"
                batch.append(messages.Message(device, topic, 1, False, arrival, payload))
            await messages.store(connection, batch, simulated=True)


def _read_with_libraries(payload: bytes) -> int:
    """The number of sentences. pyrtcm also decodes each frame, which the product does not."""
    stream = io.BytesIO(payload)
    count = 0
    while payload[stream.tell()] == ord("$"):
        NMEAReader.parse(stream.readline())
        count += 1
    assert list(RTCMReader(stream))
    return count


def _cpu_seconds(read: Callable[[bytes], object], payloads: Sequence[bytes]) -> float:
    began, rounds = time.process_time(), 10
    for payload in [*payloads] * rounds:
        read(payload)
    return (time.process_time() - began) / rounds
