"""The limit on a user's unfinished tasks. No task ends here until a test starts a worker."""

import asyncio

import pytest

from datadownload import AlreadyExists, ResourceExhausted, v1
from datadownload.cli.meter import status
from datadownload_services.runtime.settings import TaskSettings
from tests.agents.agent import over_http, scope
from tests.integration.task.checks import create, ended, ids, order, refused, run, state
from tests.support.stack import without
from tests.support.waiting import eventually

MOST = 3
WORKERS = ["plan-worker", "fetch-worker"]


@pytest.fixture(scope="module")
async def stack(new_stack):
    tasks = {"max_unfinished_per_user": MOST}
    async with new_stack(roles=without(*WORKERS), tasks=tasks) as stack:
        yield stack


async def fill(user, site, count=MOST):
    return [await create(user, site) for _ in range(count)]


def test_a_user_may_have_at_least_50_by_default():
    assert TaskSettings().max_unfinished_per_user >= 50


async def test_racing_replicas_admit_exactly_the_limit(stack, alice, bob, site):
    async with stack.replica(["task"]) as replica:
        clients = [alice, replica.client(alice.token)]
        results = await asyncio.gather(
            *(create(client, site) for client in clients * 10), return_exceptions=True
        )
    refusals = [result for result in results if not isinstance(result, v1.Task)]
    assert [refusal.reason for refusal in refusals] == ["TOO_MANY_TASKS"] * (20 - MOST)
    assert len(await ids(alice.tasks.list())) == MOST
    await fill(bob, site)


async def test_at_the_limit_a_repeat_and_a_dry_run_are_answered(alice, site):
    await fill(alice, site, MOST - 1)
    repeats = await asyncio.gather(*(create(alice, site, request_id="a") for _ in range(5)))
    repeats.append(await create(alice, site, request_id="a"))
    assert len({task.id for task in repeats}) == 1
    await refused(AlreadyExists, create(alice, site, first=2, request_id="a"))
    await refused(ResourceExhausted, create(alice, site, request_id="b"), f"which is {MOST}")
    assert (await alice.tasks.estimate(**order(site))).document_count == 1


async def test_a_retry_counts_against_the_owner_and_a_cancel_makes_room(
    stack, alice, site, upstream
):
    async with stack.replica(WORKERS):
        failed = await run(alice, upstream.new_serial())
    first, *_ = await fill(alice, site)
    await alice.tasks.cancel(first.id)
    for caller in (alice, stack.admin):
        await refused(ResourceExhausted, caller.tasks.retry(failed.id), alice.name)
    assert await alice.tasks.get(failed.id) == failed

    async with stack.replica(["plan-worker"]):
        await ended(alice, first)
    assert state(await alice.tasks.retry(failed.id)) == "pending"
    await refused(ResourceExhausted, create(alice, site))


async def test_a_refused_agent_is_told_what_to_do_and_reserves_nothing(stack, upstream):
    *others, last = (scope(upstream.add_site(empty=True)) for _ in range(MOST + 1))
    async with over_http(stack.url, (await stack.admin.tokens.create("USER_AI")).token) as agent:
        for asked in others:
            await agent("request_data", **asked)
        refusal = await agent.refusal("request_data", **last)
        assert "limit on unfinished tasks" in refusal
        assert "Call request_data again" in refusal
        assert (await agent("request_data", **others[0]))["already_requested"] == 1

        async with stack.replica(WORKERS):
            await agent.settled(others[0])
            assert (await agent("request_data", **last))["requested"] == 1


async def test_a_download_waits_for_room_and_says_so(stack, alice, site, tmp_path):
    await fill(alice, site)
    lines = []
    download = asyncio.create_task(
        alice.download(
            **order(site) | {"sites": iter([site.serial])},
            output=tmp_path / "a.zip",
            on_progress=lambda progress: lines.append(status(progress)),
        )
    )
    await eventually(lambda: len(lines) > 1)
    assert lines[0].startswith(f"Waiting for room: {alice.name} has reached the limit")
    async with stack.replica(WORKERS):
        assert (await download).complete
    assert len(await ids(alice.tasks.list())) == MOST + 1
