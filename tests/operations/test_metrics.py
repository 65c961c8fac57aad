"""Metrics belong to the process, which the tests share, so counters are read as differences."""

import pytest

from tests.operations.outside import ORDER, scrape
from tests.support.stack import free_address, without
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
async def monitored(new_stack):
    async with new_stack(monitor={"listen": free_address()}) as stack:
        yield stack


async def test_a_download_shows_in_calls_requests_renders_and_jobs(monitored, site, tmp_path):
    address = monitored.settings.monitor.listen
    site.fail(503, times=1, kind="power-flow")
    site.cut_off(times=1, kind="power-flow")
    before = await scrape(address)

    for name in ("first.zip", "again.zip"):
        await monitored.admin.download([site.serial], output=tmp_path / name, format="csv", **ORDER)

    async def packages_timed():
        return (await scrape(address, before))("job_seconds_count", queue="packages", ending="done")

    await eventually(packages_timed, equals=2)
    grown = await scrape(address, before)
    assert grown("rpc_seconds_count", rpc="TaskService/CreateTask", status="OK") == 2
    assert grown("upstream_requests_total", source="default", outcome="503") == 1
    assert grown("upstream_requests_total", source="default", outcome="cut_off") == 1
    # The site's lookup and its two days.
    assert grown("upstream_requests_total", source="default", outcome="200") == 3
    assert grown("upstream_seconds_count") == grown("upstream_wait_seconds_count") == 5
    assert grown("prepares_total", decision="fetch") == 4
    assert grown("items_total", ending="fetched") == grown("items_total", ending="reused") == 2
    assert grown("render_seconds_count", kind="power-flow", format="csv") == 2
    assert grown("render_cache_total", result="miss") == 2
    assert grown("render_cache_total", result="hit") >= 2
    assert grown("job_seconds_sum", queue="packages") > 0


async def test_a_refused_call_is_counted_by_its_status(monitored):
    address = monitored.settings.monitor.listen
    before = await scrape(address)

    await monitored.http("dd_wrong").get("/api/dataDownload/tasks")

    grown = await scrape(address, before)
    assert grown("rpc_seconds_count", rpc="TaskService/ListTasks", status="UNAUTHENTICATED") == 1


async def test_only_a_lease_that_another_asked_for_counts_as_a_wait(monitored, site):
    address, tasks = monitored.settings.monitor.listen, monitored.admin.tasks
    before = await scrape(address)

    async def deferrals():
        return (await scrape(address, before))("prepares_total", decision="deferred")

    with site.gate(date=ORDER["end_date"]) as gate:
        first = await tasks.create([site.serial], **ORDER)
        await gate.arrived()
        second = await tasks.create([site.serial], **ORDER | {"start_date": ORDER["end_date"]})
        await eventually(deferrals)
    await tasks.wait(first.id)
    await tasks.wait(second.id)

    grown = await scrape(address, before)
    assert grown("lease_wait_seconds_count", lease="fetch") == 1
    assert grown("lease_wait_seconds_sum", lease="fetch") > 0


async def test_the_queue_holds_what_is_due_and_ages_until_a_worker_is_free(new_stack, site):
    address = free_address()
    settings = {
        "monitor": {"listen": address},
        "tasks": {"fetches_per_worker": 1},
        "work": {"lease_ttl": 3600},
    }
    async with new_stack(roles=without("gateway"), **settings) as stack:
        with site.gate(kind="power-flow") as gate:
            task = await stack.admin.tasks.create(
                [site.serial], **ORDER | {"end_date": "2025-03-13"}
            )
            await gate.arrived()
            stack.clock.advance(minutes=10)
            busy = await scrape(address)
        await stack.admin.tasks.wait(task.id)
        idle = await scrape(address)

    assert busy("queue_depth", queue="fetches") == 3
    assert busy("queue_age_seconds", queue="fetches") >= 600
    assert busy("jobs_running", queue="fetches") == 1
    assert busy("queue_depth", queue="packages") == 0
    assert idle("queue_depth") == idle("queue_age_seconds") == 0
