import asyncio
import os
import random
import signal
from contextlib import AsyncExitStack, aclosing, suppress
from importlib import resources
from types import SimpleNamespace

import asyncpg
import pytest
from prometheus_client import REGISTRY

from datadownload import v1
from datadownload_services import telemetry
from datadownload_services.local.stores import STORES, running_stores
from datadownload_services.runtime.clock import utc_now
from datadownload_services.runtime.stores.postgres import connect_postgres, migrate
from datadownload_services.runtime.work.records import ClaimLost
from datadownload_services.telemetry import parse_worker
from datadownload_services.telemetry.gnss.events import MAX_PAYLOAD, parse
from datadownload_services.telemetry.parse_worker import ParseWorker
from datadownload_services.telemetry.store import event_writing
from datadownload_services.telemetry.store.event_writing import EventBatch
from datadownload_services.telemetry.store.parse_queue import Failure, ParseQueue
from tests.operations.outside import scrape
from tests.support.broker import new_device
from tests.support.gnss import gga, nmea, rmc
from tests.support.pauses import paused
from tests.support.stack import free_address
from tests.support.waiting import PATIENCE, eventually
from tests.telemetry.parsing import (
    SERVING,
    events_of,
    keys,
    messages_of,
    put,
    put_each,
    replay,
    service,
    settled,
    state_of,
)

PENDING, PROCESSING = v1.PARSE_STATE_PENDING, v1.PARSE_STATE_PROCESSING
SUCCEEDED, FAILED = v1.PARSE_STATE_SUCCEEDED, v1.PARSE_STATE_FAILED


@pytest.fixture(scope="module")
async def shared(new_telemetry):
    """It has no parser, so each test starts its own."""
    async with new_telemetry(roles=SERVING, monitor={"listen": free_address()}) as running:
        yield running


@pytest.fixture
async def stack(shared, logged_errors):
    yield shared
    shared.clock.reset()
    await shared.postgres.execute("UPDATE data_download_raw_message_parse SET due_at = NULL")


def new_queue(stack, ttl=60):
    return ParseQueue(stack.postgres, ttl=ttl, max_attempts=3, retry_delay=0.02)


@pytest.fixture
def queue(stack):
    return new_queue(stack)


def parser(stack, ttl=60):
    """Leaving this stops it at once, as the end of a drain does."""
    return ParseWorker(stack.postgres, new_queue(stack, ttl), stack.clock).working()


def epoch(number):
    time = f"12{number // 60:02}{number % 60:02}"
    return nmea(rmc(time, "010324"), gga(time))


async def results(stack, device):
    return [(message.state, message.attempts) for message in await messages_of(stack, device)]


async def lapse(stack):
    """As if every claim had gone unrenewed for its lifetime."""
    await stack.postgres.execute(
        "UPDATE data_download_raw_message_parse SET due_at = now() WHERE state = 'processing'"
    )


def metric(name, **labels):
    return REGISTRY.get_sample_value(f"datadownload_parse_{name}", labels) or 0


async def test_claims_take_200_in_arrival_order_and_pass_over_locked_rows(stack, queue):
    device = new_device()
    await put(stack, device, *[b""] * 403)
    ids = [message.id for message in await messages_of(stack, device)]
    lock = "SELECT FROM data_download_raw_message_parse WHERE message_id = $1 FOR UPDATE"

    async with stack.postgres.acquire() as connection, connection.transaction():
        await connection.execute(lock, ids[0])
        claims = [await queue.claim(token) for token in "ab"]

    assert [[message.id for message in claim] for claim in claims] == [ids[1:201], ids[201:401]]
    assert len(await messages_of(stack, device, state=PROCESSING)) == 400
    assert len(await messages_of(stack, device, state=PENDING)) == 3


async def test_the_backlog_is_reported_while_no_parser_runs(stack):
    await put(stack, new_device(), b"", b"")

    scraped = await scrape(stack.settings.monitor.listen)

    assert scraped("parse_backlog") == 2
    assert scraped("parse_lag_seconds") > 0


async def test_parsers_that_share_devices_store_and_stream_each_event_once(stack):
    devices, dice = [new_device() for _ in range(10)], random.Random(1)
    await put_each(stack, [(device, b"") for device in devices])
    updates = service(stack.admin).watch_device(v1.WatchDeviceRequest(id=devices[0]))
    pairs = [(device, epoch(number)) for device in devices for number in range(150)]
    seen = []

    async with asyncio.timeout(PATIENCE), aclosing(updates), AsyncExitStack() as parsers:
        await anext(updates)
        await put_each(stack, dice.sample(pairs, len(pairs)))
        for _ in range(4):
            await parsers.enter_async_context(parser(stack))
        await replay(stack)
        await settled(stack)
        while len(seen) < 300:
            seen += (await anext(updates)).events

    assert sorted(keys(seen)) == sorted(keys(await events_of(stack, devices[0])))
    for device in devices:
        assert len(await events_of(stack, device)) == 300
        assert (await state_of(stack, device)).event_time.ToJsonString() == "2024-03-01T12:02:29Z"
    assert not await stack.postgres.fetchval(
        "SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()"
    )


async def test_a_watch_gets_an_earlier_message_that_commits_later(stack):
    device = new_device()
    await put(stack, device, epoch(0))
    updates = service(stack.admin).watch_device(v1.WatchDeviceRequest(id=device))

    async with asyncio.timeout(PATIENCE), aclosing(updates):
        await anext(updates)
        with paused(EventBatch, "_publish") as slow:
            async with parser(stack), parser(stack):
                await slow.reached()
                await put(stack, device, epoch(1))
                while not (first := await anext(updates)).events:
                    pass
                # Its events are written, but nothing shows before the commit.
                assert await results(stack, device) == [(PROCESSING, 1), (SUCCEEDED, 1)]
                assert len(await events_of(stack, device)) == 2
                slow.resume()
                second = await anext(updates)

    assert [event.time.seconds % 60 for event in (*first.events, *second.events)] == [1, 1, 0, 0]
    assert second.device.state.event_time == first.device.state.event_time


@pytest.mark.parametrize("fault", ["parsing", "storing"])
async def test_a_poisonous_message_fails_alone_up_to_the_cap(
    stack, monkeypatch, logged_errors, fault
):
    def poisoned(payload, arrival):
        parsed = parse(payload, arrival)
        if payload == epoch(2):
            # jsonb refuses NUL.
            parsed.events[0].body["mode"] = "\0" if fault == "storing" else 1 / 0
        return parsed

    device, retries = new_device(), metric("retries_total")
    failures = metric("attempts_total", result="failed")
    await put(stack, device, *map(epoch, range(5)))

    async with parser(stack):
        with monkeypatch.context() as patch:
            patch.setattr(parse_worker, "parse", poisoned)
            await settled(stack)
        expected = [(SUCCEEDED, 1)] * 2 + [(FAILED, 3)] + [(SUCCEEDED, 1)] * 2
        assert await results(stack, device) == expected
        [failed] = await messages_of(stack, device, state=FAILED)
        assert await replay(stack, device_id=device, only_failed=True) == 1
        await settled(stack)

    cause = "ZeroDivisionError" if fault == "parsing" else "UntranslatableCharacterError"
    assert (cause in failed.error, failed.HasField("retry_time")) == (True, False)
    assert metric("attempts_total", result="failed") - failures == len(logged_errors) == 3
    assert metric("retries_total") - retries == 2
    assert await results(stack, device) == [(SUCCEEDED, 1)] * 5
    assert len(await events_of(stack, device)) == 10
    logged_errors.clear()


async def test_retries_wait_twice_as_long_each_time_up_to_an_hour(stack):
    device, waits = new_device(), []
    queue = ParseQueue(stack.postgres, ttl=60, max_attempts=9, retry_delay=1000)
    await put(stack, device, b"")

    for _ in range(3):
        [message] = await queue.claim("token")
        async with stack.postgres.acquire() as connection, connection.transaction():
            await queue.settle(connection, "token", [message], {message.id: Failure("no")})
        [failed] = await messages_of(stack, device, state=FAILED)
        waits.append(round(failed.retry_time.seconds - stack.clock().timestamp(), -2))
        assert not await queue.claim("early")
        await stack.postgres.execute(
            "UPDATE data_download_raw_message_parse SET due_at = now() WHERE message_id = $1",
            message.id,
        )

    assert (waits, failed.error) == ([1000, 2000, 3600], "no")


async def test_a_dead_workers_batch_returns_and_its_claim_is_fenced(stack):
    device = new_device()
    dead = new_queue(stack, ttl=0.1)
    await put(stack, device, *map(epoch, range(3)))
    batch = await dead.claim("dead")

    async with parser(stack):
        await settled(stack)
    async with stack.postgres.acquire() as connection, connection.transaction():
        with pytest.raises(ClaimLost):
            await dead.settle(connection, "dead", batch, {})
    await dead.release("dead")

    assert await results(stack, device) == [(SUCCEEDED, 2)] * 3
    assert len(await events_of(stack, device)) == 6


async def test_a_message_that_kills_its_workers_fails_alone(stack):
    device = new_device()
    dying = new_queue(stack)
    await put(stack, device, *map(epoch, range(3)))

    sizes = []
    for token in "abc":
        sizes.append(len(await dying.claim(token)))
        await lapse(stack)
    async with parser(stack):
        await settled(stack)

    assert sizes == [3, 1, 1]
    assert await results(stack, device) == [(FAILED, 3), (SUCCEEDED, 2), (SUCCEEDED, 2)]
    assert "stopped" in (await messages_of(stack, device))[0].error


async def test_a_slow_worker_keeps_its_claim(stack, queue):
    device = new_device()
    await put(stack, device, epoch(0))
    query = "SELECT max(due_at) FROM data_download_raw_message_parse"

    with paused(ParseQueue, "payloads") as slow:
        async with parser(stack, ttl=0.6):
            await slow.reached()
            expiry = await stack.postgres.fetchval(query)
            await eventually(lambda: stack.postgres.fetchval("SELECT now() > $1", expiry))
            assert not await queue.claim("other")
            slow.resume()
            await settled(stack)

    assert await results(stack, device) == [(SUCCEEDED, 1)]


async def test_a_worker_that_stalls_in_its_commit_loses_its_locks(stack):
    device = new_device()
    await put(stack, device, epoch(0))

    with paused(EventBatch, "write", after=True) as stalled, paused(ParseQueue, "renew"):
        async with parser(stack, ttl=0.5):
            await stalled.reached()
            async with parser(stack):
                await settled(stack)

    assert await results(stack, device) == [(SUCCEEDED, 2)]
    assert len(await events_of(stack, device)) == 2


async def test_a_shutdown_hands_the_batch_back_and_is_no_attempt(stack):
    device = new_device()
    await put(stack, device, epoch(0))

    with paused(EventBatch, "write", after=True) as slow:
        async with parser(stack) as worker:
            await slow.reached()
            await worker.drain(0.01)

    assert await results(stack, device) == [(PENDING, 0)]
    assert not await events_of(stack, device)


async def test_a_replay_during_parsing_takes_the_message_from_its_worker(stack):
    device = new_device()
    await put(stack, device, epoch(0), epoch(1))
    second = (await messages_of(stack, device))[1]

    with paused(ParseQueue, "payloads") as slow:
        async with parser(stack):
            await slow.reached()
            assert await replay(stack, device_id=device, start=second.receive_time) == 1
            slow.resume()
            await settled(stack)

    assert await results(stack, device) == [(SUCCEEDED, 1)] * 2
    assert len(await events_of(stack, device)) == 4


async def test_a_huge_message_is_parsed_up_to_the_limit_and_says_so(stack):
    device = new_device()
    await put(stack, device, epoch(0), epoch(1) + bytes(MAX_PAYLOAD) + epoch(2), epoch(3))

    async with parser(stack):
        await settled(stack)

    assert await results(stack, device) == [(SUCCEEDED, 1), (FAILED, 1), (SUCCEEDED, 1)]
    assert "first 4,194,304 bytes" in (await messages_of(stack, device))[1].error
    assert {event.time.seconds % 60 for event in await events_of(stack, device)} == {0, 1, 3}


async def test_events_outlive_their_messages_until_a_year_after_parsing(stack, monkeypatch):
    monkeypatch.setattr(event_writing, "_SWEEP_MESSAGES", 2)
    old, replayed = new_device(), new_device()
    await put_each(stack, [(old, epoch(n)) for n in range(5)] + [(replayed, epoch(0))])

    async with stack.replica(["parse-worker"], monitor={"listen": None}):
        await settled(stack)
        await stack.postgres.execute(
            "DELETE FROM data_download_raw_message WHERE device_id = $1", old
        )
        stack.clock.advance(days=364)
        await replay(stack, device_id=replayed)
        await settled(stack)
        await event_writing.expire_events(stack.postgres, stack.clock, 365)
        assert len(await events_of(stack, old)) == 10
        stack.clock.advance(days=2)
        await eventually(lambda: events_of(stack, old), equals=[])

    assert len(await events_of(stack, replayed)) == 2
    assert (await state_of(stack, old)).HasField("latitude")


async def test_a_restart_of_postgres_is_no_attempt(tmp_path, logged_errors):
    postgres = [store for store in STORES if store.name == "postgres"]
    async with running_stores(tmp_path / "data", postgres) as stores:
        url = stores.environment["DATADOWNLOAD_POSTGRES_URL"]
        async with connect_postgres(url) as pool:
            await migrate(pool, "telemetry", resources.files(telemetry) / "store/migrations")
            stack = SimpleNamespace(postgres=pool, clock=utc_now, topic=str)
            await put(stack, "lapsed", epoch(0))
            await new_queue(stack).claim("lapses during the outage")
            await put(stack, "held", epoch(0))

            async def attempts():
                with suppress(OSError, asyncpg.PostgresError, asyncpg.InterfaceError):
                    await lapse(stack)
                    query = "SELECT state, attempts FROM data_download_raw_message_parse"
                    return list(map(tuple, await pool.fetch(query)))

            with paused(EventBatch, "write", after=True) as committing:
                async with parser(stack):
                    await committing.reached()
                    child = stores.children["postgres"]
                    os.kill(pid := child.pid, signal.SIGINT)
                    await eventually(lambda: child.pid != pid)
                    committing.resume()
                    await eventually(attempts, equals=[("succeeded", 1)] * 2)

            assert await pool.fetchval("SELECT count(*) FROM data_download_device_event") == 4
