import asyncio
import hashlib
import ssl
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import pytest
import trustme
from prometheus_client import REGISTRY

from datadownload_services.runtime.settings import StartupError
from datadownload_services.telemetry import inbox
from datadownload_services.telemetry.topics import Topics
from tests.support.broker import new_device
from tests.support.waiting import eventually

INGESTOR = ["ingestor"]


@pytest.fixture
async def stack(new_telemetry, logged_errors):
    async with new_telemetry(roles=INGESTOR) as running:
        yield running


async def rows(stack):
    return await stack.postgres.fetch("SELECT * FROM data_download_raw_message ORDER BY id")


async def payloads(stack):
    return [row["payload"] for row in await rows(stack)]


def numbered(count, start=0):
    return [b"%d," % number for number in range(start, start + count)]


def metric(name):
    return REGISTRY.get_sample_value(f"datadownload_{name}")


async def test_every_message_is_stored_as_it_came_and_in_order(stack):
    device, sent = new_device(), [bytes(range(256)), b"same", b"same", b"", b"x" * 3_000_000]
    before = metric("ingested_messages_total")

    await stack.publish(device, *sent, *numbered(700))
    # MQTT orders only within one QoS, so the broker would let the last one overtake its queue.
    await stack.stored(device, 705)
    await stack.publish(device, b"at most once", qos=0)
    await stack.stored(device, 706)

    stored = await rows(stack)
    assert [row["payload"] for row in stored] == [*sent, *numbered(700), b"at most once"]
    first = stored[0]
    assert (first["topic"], first["qos"], first["retain"]) == (stack.topic(device), 1, False)
    assert (first["size"], first["sha256"]) == (256, hashlib.sha256(sent[0]).digest())
    assert stored[-1]["qos"] == 0
    assert metric("ingested_messages_total") - before == 706
    largest_batch = await stack.postgres.fetchval(
        "SELECT count(*) FROM data_download_raw_message GROUP BY xmin::text ORDER BY 1 DESC"
    )
    assert largest_batch <= 100


async def test_arrival_times_rise_even_when_the_clock_goes_back(stack):
    device = new_device()
    for count in (1, 2):
        await stack.publish(device, b"x")
        await stack.stored(device, count)
        stack.clock.advance(hours=-1)
    await stack.stop()
    await stack.start()
    await stack.publish(device, b"x")
    await stack.stored(device, 3)

    first, second, third = (row["received_at"] for row in await rows(stack))
    assert first < second < third


async def test_a_restart_loses_nothing_and_repeats_nothing_not_even_what_is_retained(stack):
    device = new_device()
    await stack.publish(device, b"retained", retain=True)
    sending = asyncio.create_task(stack.publish(device, *numbered(3000)))
    await eventually(
        lambda: stack.postgres.fetchval("SELECT max(id) > 200 FROM data_download_raw_message")
    )

    await stack.stop()
    await sending
    await stack.publish(new_device(), b"at most once", qos=0)
    await stack.start()
    await stack.publish(device, b"last")
    await eventually(
        lambda: stack.postgres.fetchval(
            "SELECT 1 FROM data_download_raw_message WHERE payload = 'last'"
        )
    )

    assert await payloads(stack) == [b"retained", *numbered(3000), b"last"]
    assert (await rows(stack))[0]["retain"]


async def test_nothing_is_acknowledged_or_dropped_while_it_cannot_be_stored(stack, logged_errors):
    device, failures = new_device(), metric("ingest_failures_total")
    table = "data_download_raw_message"
    await stack.postgres.execute(f"ALTER TABLE {table} ADD CONSTRAINT closed CHECK (false)")

    await stack.publish(new_device(), b"at most once", qos=0)
    await stack.publish(device, *numbered(300))
    await eventually(lambda: metric("ingest_failures_total") > failures + 1)
    with pytest.raises(ConnectionError, match="cannot be stored"):
        await stack.process.probes["mqtt"]()
    await stack.postgres.execute(f"ALTER TABLE {table} DROP CONSTRAINT closed")
    await stack.stored(device, 300)

    await eventually(lambda: stack.postgres.fetchval(f"SELECT count(*) FROM {table}"), equals=301)
    assert [each for each in await payloads(stack) if each != b"at most once"] == numbered(300)
    logged_errors.clear()


async def test_it_stops_reading_while_its_inbox_is_full(stack, monkeypatch):
    monkeypatch.setattr(inbox, "_MAX_MESSAGES", 7)
    device = new_device()

    await stack.publish(device, *numbered(500), qos=0)
    await stack.stored(device, 500)

    assert await payloads(stack) == numbered(500)


async def test_a_second_ingestor_stands_by_until_the_first_has_gone(stack):
    device = new_device()
    async with stack.replica(INGESTOR):
        await stack.publish(device, *numbered(200))
        await stack.stored(device, 200)
        await stack.stop()
        await stack.publish(device, *numbered(200, 200))
        await stack.stored(device, 400)

    assert await payloads(stack) == numbered(400)


async def test_an_ingestor_that_has_lost_its_lock_takes_it_again(stack):
    device = new_device()
    ended = await stack.postgres.fetch(
        "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_database d ON d.oid = database "
        "WHERE locktype = 'advisory' AND datname = current_database()"
    )

    await stack.publish(device, *numbered(50))
    await stack.stored(device, 50)

    assert (len(ended), await payloads(stack)) == (1, numbered(50))


async def test_a_wrong_password_is_named_but_not_shown(new_telemetry):
    async with new_telemetry(roles=INGESTOR, mqtt={"password": "hunter2"}) as stack:
        with pytest.raises(ConnectionError, match="refused the connection: Not auth") as refusal:
            await stack.process.probes["mqtt"]()

    assert "hunter2" not in str(refusal.value)


@asynccontextmanager
async def tls_front(broker, context):
    """Ends TLS in front of the broker, in records that hold many packets."""
    address, links = urlsplit(broker.settings["url"]), set()

    async def pour(reader, writer):
        try:
            while data := await reader.read(1 << 16):
                writer.write(data)
                await writer.drain()
        finally:
            writer.close()

    async def link(reader, writer):
        links.add(asyncio.current_task())
        from_broker, to_broker = await asyncio.open_connection(address.hostname, address.port)
        both = pour(reader, to_broker), pour(from_broker, writer)
        await asyncio.gather(*both, return_exceptions=True)

    async with await asyncio.start_server(link, "127.0.0.1", 0, ssl=context) as server:
        yield f"mqtts://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        await asyncio.gather(*links)


async def test_tls_carries_everything_and_only_to_a_trusted_broker(new_telemetry, broker, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    device = new_device()

    async with (
        tls_front(broker, context) as url,
        new_telemetry(roles=INGESTOR, mqtt={"url": url}) as stack,
    ):
        with pytest.raises(ConnectionError, match="certificate verify failed"):
            await stack.process.probes["mqtt"]()
        await stack.stop()
        await stack.start(mqtt={"tls": {"ca_file": tmp_path / "ca.pem"}})
        await stack.publish(device, *numbered(1500))
        await stack.stored(device, 1500)

        assert await payloads(stack) == numbered(1500)


async def test_tls_files_without_a_tls_url_stop_the_start(new_telemetry):
    with pytest.raises(StartupError, match=r"mqtt\.tls: it needs an mqtts://"):
        async with new_telemetry(roles=INGESTOR, mqtt={"tls": {"ca_file": "ca.pem"}}):
            pass


def test_every_topic_is_of_some_device():
    topics, deep = Topics("terminal/+/raw"), Topics("a.b/+/#")
    long_ones = {topics.device_of(f"terminal/{'é' * 3000}{end}/raw") for end in "ab"}

    assert topics.device_of("terminal/../raw") == ".."
    assert topics.device_of("terminal//raw") == "terminal//raw"
    assert [deep.device_of(t) for t in ("a.b/x", "a.b/x/y/z", "aXb/x")] == ["x", "x", "aXb/x"]
    assert [len(name) for name in long_ones] == [200, 200]
