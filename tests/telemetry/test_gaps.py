import json
from datetime import UTC, timedelta

import pytest

from datadownload import v1
from datadownload_services.telemetry.store import gaps
from tests.client.commands import Commands
from tests.support.broker import new_device
from tests.support.waiting import collect, eventually
from tests.telemetry.history import History, add_gap, at, every
from tests.telemetry.test_ingestor import INGESTOR

LOCKS = """
    FROM pg_locks JOIN pg_database d ON d.oid = database
    WHERE locktype = 'advisory' AND datname = current_database()
"""


@pytest.fixture
async def stack(new_telemetry, logged_errors):
    async with new_telemetry(roles=INGESTOR) as running:
        yield running


async def listed(stack):
    return list((await gaps.Gaps(stack.postgres).page(v1.ListIngestGapsRequest())).gaps)


async def ended_gap(stack):
    async def ended():
        return [gap for gap in await listed(stack) if gap.HasField("end_time")]

    await eventually(ended)
    return (await ended())[-1]


@pytest.mark.parametrize("session_lost", [False, True])
async def test_a_stop_is_a_gap_until_the_next_subscription(stack, session_lost):
    before, device = stack.clock(), new_device()
    await stack.publish(device, b"x")
    await stack.stored(device, 1)
    assert await listed(stack) == []

    await stack.stop()
    stopped, [lasting] = stack.clock(), await listed(stack)
    await stack.start(mqtt={"client_id": new_device()} if session_lost else {})

    [gap] = await listed(stack)
    assert (lasting.start_time, lasting.HasField("end_time")) == (gap.start_time, False)
    assert before < gap.start_time.ToDatetime(UTC) < stopped < gap.end_time.ToDatetime(UTC)
    assert (gap.cause, gap.session_lost) == (v1.GAP_CAUSE_STOPPED, session_lost)


async def test_losing_the_database_is_a_gap(stack):
    await stack.postgres.execute(f"SELECT pg_terminate_backend(pid) {LOCKS}")

    assert (await ended_gap(stack)).cause == v1.GAP_CAUSE_INTERRUPTED


async def test_losing_the_broker_is_a_gap(stack, broker):
    # The broker ends a connection when another comes with its client id.
    with broker.client(client_id=stack.process.settings.mqtt.client_id, reconnect_on_failure=False):
        gap = await ended_gap(stack)

    assert (gap.cause, gap.session_lost) == (v1.GAP_CAUSE_BROKER_LOST, True)


async def test_silence_is_a_gap_while_it_lasts_and_afterwards_though_still_connected(stack):
    silent = "UPDATE data_download_subscription SET written_at = now() - interval '1 minute'"
    async with stack.postgres.acquire() as connection, connection.transaction():
        await connection.execute(silent)
        [lasting] = (await gaps.Gaps(connection).page(v1.ListIngestGapsRequest())).gaps

    gap = await ended_gap(stack)

    assert not lasting.HasField("end_time")
    assert (gap.start_time, gap.cause) == (lasting.start_time, v1.GAP_CAUSE_INTERRUPTED)


async def test_a_standby_queues_for_the_lock_and_records_the_handover(stack):
    async with stack.replica(INGESTOR):
        await eventually(lambda: stack.postgres.fetchval(f"SELECT 1 {LOCKS} AND NOT granted"))
        await stack.stop()

        assert (await ended_gap(stack)).cause == v1.GAP_CAUSE_STOPPED


async def test_gaps_are_listed_and_mark_only_the_downloads_that_overlap_them(
    new_telemetry, tmp_path
):
    async with new_telemetry() as stack:
        history = await History(stack, new_device()).add(every(30, days=1))
        starts = [at(hours=hour) for hour in range(1, 6)]
        for start in starts:
            await add_gap(stack, start, start + timedelta(minutes=1))

        async def doubts(start=None, end=None):
            reply = await history.get(start, end)
            assert reply.content == history.between(start, end)
            return json.loads(reply.headers["DataDownload-File"]).get("doubts", [])

        assert await doubts(at(hours=1, minutes=1), at(hours=2)) == []
        assert await doubts(at(hours=1, seconds=59), at(hours=2)) == [
            {"reason": "gap", "detail": "2025-03-10T01:00:00.000Z/2025-03-10T01:01:00.000Z"}
        ]
        assert (await doubts())[0]["detail"].endswith("T03:01:00.000Z, ...")

        user = await stack.user()
        found = await collect(user.devices.gaps(start=starts[1], end=starts[3]))
        assert [gap.start_time.ToDatetime(UTC) for gap in found] == [starts[2], starts[1]]
        http, path = stack.http(user.token), "/api/dataDownload/ingestGaps?pageSize=3"
        first = (await http.get(path)).json()
        second = (await http.get(f"{path}&pageToken={first['nextPageToken']}")).json()
        assert [gap["startTime"][11:13] for gap in first["gaps"] + second["gaps"]] == [
            f"{start:%H}" for start in reversed(starts)
        ]

        cli = Commands(stack.url, stack.admin_token)
        assert [row["CAUSE"] for row in await cli.table("device", "gaps")] == ["stopped"] * 5
        saved = await cli("device", "download", history.device, "-o", tmp_path / "raw.txt")
        assert "messages may be missing" in saved.stderr
