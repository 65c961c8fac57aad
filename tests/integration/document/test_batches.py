"""Many documents in one commit."""

import pytest

from datadownload import v1
from datadownload.errors import Aborted, DataLoss, InvalidArgument
from datadownload_services.kinds.batches import parts_from_rows
from datadownload_services.runtime.rpc.results import outcome_of

DAYS = [f"2025-03-{day:02}" for day in range(1, 9)]


async def whole(core, unit, parts=None):
    parts = await core.parts(unit) if parts is None else parts
    header = v1.CommitHeader(
        lease=await core.lease(unit), unit=unit, summary=core.summary(unit, parts)
    )
    return v1.WholeCommit(header=header, parts=parts)


async def commit_all(core, commits):
    reply = await core.file_requests.batch_commit(v1.BatchCommitRequest(commits=commits))
    return list(map(outcome_of, reply.results))


def points(core, day, count, **more):
    times = (f"{day} {n // 12:02}:{n % 12 * 5:02}:00" for n in range(count))
    rows = [{"deviceTime": time, "soc": 50, **more} for time in times]
    return list(parts_from_rows(core.kinds.get("power-flow").tables[1], rows))


async def test_each_bad_document_fails_alone_and_the_rest_are_stored(core, upstream):
    site = upstream.add_site()
    units = [core.unit(site, date=day) for day in DAYS[:6]]
    orders = core.kinds.get("update-log").tables[0]
    twice = list(parts_from_rows(orders, [{"orderNo": "1"}] * 2))
    commits = [
        await whole(core, units[0]),
        await whole(core, units[1], await core.parts(units[0])),
        await whole(core, units[2]),
        await whole(core, units[3]),
        await whole(core, units[4]),
        await whole(core, core.unit(site, "update-log"), twice),
        await whole(core, core.unit(site, "mqtt-log")),
        await whole(core, units[5], []),
    ]
    commits[2].header.summary.sha256 = "0"
    await core.abort(commits[3].header.lease)
    documents = core.stack.process.peers("file_request").documents
    await documents.begin_rounds(v1.BeginRoundsRequest(units=[units[4]]))

    first, *failures, log, empty = await commit_all(core, commits)

    assert [(type(error), error.reason) for error in failures] == [
        (InvalidArgument, "DAY_REFUSED"),
        (DataLoss, "DATA_LOSS"),
        (Aborted, "LEASE_LOST"),
        (Aborted, "LEASE_LOST"),
        (InvalidArgument, "BAD_BODY"),
    ]
    assert len(await core.rows(first)) == first.row_count == 288
    assert len(await core.rows(log)) == log.row_count > 0
    assert empty.empty
    for unit in units[1:5]:
        assert (await core.find(unit)).state == v1.DOCUMENT_STATE_MISSING


async def test_a_document_that_comes_twice_in_a_batch_is_stored_once(core, upstream):
    commit = await whole(core, core.unit(upstream.add_site()))

    stored, again = await commit_all(core, [commit, commit])

    assert len(await core.rows(stored)) == 288
    assert again.reason == "LEASE_LOST"


@pytest.mark.parametrize("sizes", [[8], [1] * 8, [3, 5], [5, 1, 2]], ids=str)
@pytest.mark.parametrize("order", [DAYS, DAYS[::-1]], ids=["forwards", "backwards"])
async def test_days_get_the_same_doubts_however_they_are_batched(core, upstream, sizes, order):
    """The inverter reports for half of each day. One day is shorter, and one lacks a column."""
    site = upstream.add_site(zone="UTC")
    bodies = {day: points(core, day, 144, powerSun=1) for day in DAYS}
    bodies[DAYS[2]] = points(core, DAYS[2], 50, powerSun=1)
    bodies[DAYS[5]] = points(core, DAYS[5], 144)
    days = iter(order)

    for size in sizes:
        some = [next(days) for _ in range(size)]
        await commit_all(
            core, [await whole(core, core.unit(site, date=d), bodies[d]) for d in some]
        )

    found = {day: await core.find(core.unit(site, date=day)) for day in DAYS}
    doubts = {day: [d.reason for d in each.doubts] for day, each in found.items() if each.doubts}
    assert doubts == {DAYS[2]: ["short"], DAYS[5]: ["missing_column"]}
