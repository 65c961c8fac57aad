import asyncio

import pytest

from datadownload import v1
from datadownload.errors import Aborted, Unavailable
from datadownload_services.document.documents import Documents
from datadownload_services.document.store.writes import Write
from tests.support.pauses import paused
from tests.support.waiting import eventually

both_authorities = pytest.mark.parametrize("kind", ["power-flow", "ems-log"])


def key(lease):
    return f"data-download:fetch:{lease.document_id}"


async def run_out(core, lease):
    await core.stack.redis.pexpire(key(lease), 0)


async def renew(core, lease):
    await core.file_requests.renew_leases(v1.RenewLeasesRequest(leases=[lease]))


async def test_a_renewal_gives_a_lease_its_whole_time_again(core, upstream):
    lease = await core.lease(core.unit(upstream.add_site()))
    await core.stack.redis.expire(key(lease), 20)

    await renew(core, lease)

    assert 20 < await core.stack.redis.ttl(key(lease)) <= lease.ttl.seconds == 60


async def test_a_lease_that_nobody_renews_passes_to_the_next_caller(new_core, upstream):
    async with new_core(work={"lease_ttl": 0.3}) as core:
        unit = core.unit(upstream.add_site())
        abandoned = await core.lease(unit)

        async def granted():
            return (await core.prepare(unit, abandoned.round_id)).fetch.round_id

        assert await eventually(granted) > abandoned.round_id


async def test_a_lost_lease_can_be_neither_renewed_nor_committed(core, upstream):
    unit = core.unit(upstream.add_site())
    lease = await core.lease(unit)
    await run_out(core, lease)

    await renew(core, lease)
    with pytest.raises(Aborted) as refusal:
        await core.commit(lease, unit)

    assert refusal.value.reason == "LEASE_LOST"
    assert (await core.find(unit)).state == v1.DOCUMENT_STATE_MISSING


async def test_aborting_a_lost_lease_leaves_its_successor_alone(core, upstream):
    unit = core.unit(upstream.add_site())
    lost = await core.lease(unit)
    await run_out(core, lost)
    successor = await core.lease(unit)

    await core.abort(lost)

    assert (await core.commit(successor, unit)).round_id == successor.round_id


async def test_a_caller_whose_lease_ran_out_while_it_was_granted_is_deferred(core, upstream):
    unit = core.unit(upstream.add_site())

    with paused(Documents, "begin_rounds") as pause:
        slow = asyncio.create_task(core.prepare(unit))
        await pause.reached()
        await core.stack.redis.flushdb()

    assert (await slow).WhichOneof("decision") == "deferred"


@both_authorities
async def test_a_writer_that_stalls_after_the_lease_check_cannot_overwrite_newer_data(
    core, upstream, kind
):
    core.during()
    site = upstream.add_site()
    unit = core.unit(site, kind)
    stale = await core.lease(unit)

    with paused(Documents, "put") as pause:
        stalled = asyncio.create_task(core.commit(stale, unit))
        await pause.reached()
        await core.stack.redis.flushdb()
        site.revise()
        newer = await core.fetch(unit)

    with pytest.raises(Aborted) as refusal:
        await stalled
    assert refusal.value.reason == "LEASE_LOST"
    current = await core.find(unit)
    assert (current.generation, current.sha256) == (newer.generation, newer.sha256)
    assert len(await core.stored_objects(newer)) == newer.file_count


@both_authorities
async def test_a_stalled_writer_cannot_bring_a_deleted_document_back(core, upstream, kind):
    core.during()
    unit = core.unit(upstream.add_site(), kind)
    document = await core.fetch(unit)
    stale = await core.lease(unit)

    with paused(Documents, "put") as pause:
        stalled = asyncio.create_task(core.commit(stale, unit))
        await pause.reached()
        await core.stack.redis.flushdb()
        await core.remove(document)

    with pytest.raises(Aborted):
        await stalled
    assert (await core.find(unit)).state == v1.DOCUMENT_STATE_MISSING


@both_authorities
async def test_rounds_and_generations_go_on_rising_after_a_deletion(core, upstream, kind):
    unit = core.unit(upstream.add_site(), kind)
    first = await core.fetch(unit)
    await core.remove(first)
    await core.stack.redis.flushdb()

    second = await core.fetch(unit)

    assert second.id == first.id
    assert second.round_id > first.round_id
    assert second.generation > first.generation


async def test_a_body_that_is_slow_to_arrive_holds_no_lock(core, upstream):
    core.during()
    unit = core.unit(upstream.add_site())
    lease, parts = await core.lease(unit), await core.parts(unit)
    go_on = asyncio.Event()

    async def trickle():
        header = v1.CommitHeader(lease=lease, unit=unit, summary=core.summary(unit, parts))
        yield v1.CommitRequest(header=header, part=parts[0])
        await go_on.wait()
        yield v1.CommitRequest(part=parts[1])

    with paused(Documents, "put") as pause:
        slow = asyncio.create_task(core.file_requests.commit(trickle()))
        await pause.reached()
    await run_out(core, lease)
    overtaking = await core.fetch(unit)
    go_on.set()

    assert overtaking.row_count == 288
    with pytest.raises(Aborted):
        await slow


async def test_a_writer_that_stalls_in_its_transaction_loses_the_lock(new_core, upstream):
    async with new_core(work={"lease_ttl": 1}) as core:
        unit = core.unit(upstream.add_site())
        parts = await core.parts(unit)

        async def taken_over():
            reply = await core.prepare(unit)
            return reply.HasField("fetch") and await core.commit(reply.fetch, unit, parts)

        with paused(Write, "save") as pause:
            stalled = asyncio.create_task(core.commit(await core.lease(unit), unit, parts))
            await pause.reached()
            document = await eventually(taken_over)

        with pytest.raises(Unavailable):
            await stalled
        assert len(await core.table("power_flow_point", document)) == 288
