import asyncio

import pytest

from datadownload import v1
from tests.integration.task.checks import (
    create,
    day,
    days,
    ended,
    items,
    outcomes,
    paths,
    read,
    run,
    state,
    waits_for,
)
from tests.support.stack import without
from tests.support.waiting import eventually

DAILY = [
    "power-flow",
    "mqtt-log:203",
    "event-alarm",
    "alarm-snapshot",
    "ems-log:EmsRunLog",
    "fault-record:0",
]


async def test_another_user_reuses_every_kind_after_a_restart_with_no_fetch_worker(new_stack, site):
    async with new_stack() as stack:
        alice, bob = await stack.user(), await stack.user()
        site.put("event-alarm", day(2), None)
        site.put("fault-record", day(2), None, device=site.device(0))
        first = await run(alice, site, DAILY, last=2)
        asked = len(site.requests())
        await stack.stop()
        await stack.start(roles=without("fetch-worker"))

        second = await run(bob, site, DAILY, last=2)

        assert len(site.requests()) == asked
        assert (state(second), first.reused_count, second.reused_count) == ("complete", 0, 12)
        assert second.skipped_count == 2
        assert await paths(bob, second) == await paths(alice, first)
        assert all(item.final for item in await items(bob, second))


async def test_an_overlapping_range_fetches_only_its_new_days(alice, bob, site):
    await run(alice, site, first=1, last=4)

    task = await run(bob, site, first=3, last=6)

    assert site.fetched_dates() == days(1, 6)
    assert await outcomes(bob, task) == ["reused", "reused", "fetched", "fetched"]
    assert {item.row_count for item in await items(bob, task)} == {6}


async def test_a_day_is_fetched_again_until_a_fetch_freezes_it(new_stack, site):
    async with new_stack() as stack:
        user = stack.admin
        stack.clock.set(f"{day(1)}T12:00Z")
        first = await run(user, site, "alarm-snapshot")
        [path] = await paths(user, first)
        site.revise()

        second = await run(user, site, "alarm-snapshot")

        assert site.fetches() == 2
        assert not (await items(user, second))[0].final
        assert await read(user, first, path) == site.content("alarm-snapshot", day(1)).data

        stack.clock.advance(days=2)
        later = [await run(user, site, "alarm-snapshot") for _ in range(2)]
        assert [await outcomes(user, task) for task in later] == [["fetched"], ["reused"]]

        await stack.stop()
        await stack.start(sources={"default": {"revision": "2"}})
        assert await outcomes(user, await run(user, site, "alarm-snapshot")) == ["fetched"]


@pytest.mark.large
async def test_twenty_tasks_at_once_make_each_data_request_once(stack, site):
    users = [await stack.user() for _ in range(4)] * 5
    kinds = ["power-flow", "alarm-snapshot", "fault-record:0"]
    async with stack.replica(["fetch-worker", "plan-worker"]):
        tasks = await asyncio.gather(*(run(user, site, kinds, last=2) for user in users))

    assert {(state(task), task.file_count) for task in tasks} == {("complete", 10)}
    targets = [request.target for request in site.requests()]
    assert len(targets) == len(set(targets)) == 12
    assert sum(task.reused_count for task in tasks) == 19 * 6


async def test_a_deferral_is_not_an_attempt(stack, alice, bob, site):
    with site.gate() as gate:
        holder = await create(alice, site)
        await gate.arrived()
        waiter = await waits_for(bob, await create(bob, site), v1.WAIT_REASON_OTHER_FETCH)
        [item] = await items(bob, waiter)
        assert (state(item), item.automatic_attempts) == ("pending", 0)
        # Only the release can wake it now.
        deferred = {"task_id": waiter.id, "claim": None}
        far = {"$set": {"due_at": stack.clock().replace(year=2400)}}

        async def put_off():
            return (await stack.mongo("TaskItem").update_one(deferred, far)).matched_count

        await eventually(put_off)

    await ended(alice, holder)
    [item] = await items(bob, await ended(bob, waiter))
    assert (item.outcome, item.automatic_attempts, site.fetches()) == ("reused", 0, 1)


async def test_a_waiter_shares_the_round_of_a_day_that_is_still_open(stack, alice, bob, site):
    today = stack.clock().date().isoformat()
    with site.gate() as gate:
        holder = await create(alice, site, first=today)
        await gate.arrived()
        waiter = await create(bob, site, first=today)
        await waits_for(bob, waiter, v1.WAIT_REASON_OTHER_FETCH)

    await ended(alice, holder)
    assert await outcomes(bob, await ended(bob, waiter)) == ["reused"]
    assert site.fetches() == 1


async def test_a_waiter_fetches_for_itself_when_the_holder_fails(alice, bob, site):
    site.fail(403, times=1)
    with site.gate() as gate:
        holder = await create(alice, site)
        await gate.arrived()
        waiter = await waits_for(bob, await create(bob, site), v1.WAIT_REASON_OTHER_FETCH)

    assert await outcomes(alice, await ended(alice, holder)) == ["upstream_rejected"]
    assert await outcomes(bob, await ended(bob, waiter)) == ["fetched"]


async def test_two_tasks_at_once_each_fetch_the_update_log_in_turn(alice, bob, site):
    with site.gate() as gate:
        first = await create(alice, site, "update-log")
        await gate.arrived()
        second = await create(bob, site, "update-log")
        await waits_for(bob, second, v1.WAIT_REASON_OTHER_FETCH)
        assert site.fetches() == 1

    for user, task in ((alice, first), (bob, second)):
        [item] = await items(user, await ended(user, task))
        assert (item.outcome, item.final) == ("fetched", False)
    assert site.fetches() == 2


async def test_a_failed_update_log_detail_leaves_the_previous_body_whole(alice, site):
    first = await run(alice, site, "update-log")
    [path] = await paths(alice, first)
    before = await read(alice, first, path, format="json")
    site.revise()
    site.fail(500, route="ahub-updates", ids=bool)

    second = await run(alice, site, "update-log")

    assert (state(second), second.file_count) == ("failed", 0)
    assert await read(alice, first, path, format="json") == before


async def test_a_device_that_two_sites_list_is_fetched_once_and_shown_under_both(alice, upstream):
    device = upstream.new_serial("DEVICE")
    sites = [upstream.add_site(devices={device: 0}) for _ in range(2)]

    tasks = [await run(alice, sites, "fault-record") for _ in range(2)]

    assert [task.file_count for task in tasks] == [6, 6]
    assert sites[0].fetches() == 1
