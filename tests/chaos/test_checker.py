"""The checker must be able to fail."""

import signal
from contextlib import asynccontextmanager

import pytest

from datadownload_services.roles import ROLES
from tests.chaos.expiry import expire_leases
from tests.chaos.orders import Order, open_day, past_day
from tests.support.waiting import eventually

LAYOUT = {
    "rest": [role for role in ROLES if role != "fetch-worker"],
    # A worker sends one batch of commits at a time, so only another worker can overtake it.
    "stalling": ["fetch-worker"],
    "overtaking": ["fetch-worker"],
}


@asynccontextmanager
async def without(member):
    member.signal(signal.SIGSTOP)
    try:
        await eventually(member.is_paused)
        yield
    finally:
        member.signal(signal.SIGCONT)


def headings(problems):
    return {problem.partition(":")[0] for problem in problems}


@pytest.mark.parametrize(
    ("fenced", "found"),
    [(False, {"stale file", "frozen body changed", "wrong task"}), (True, set())],
    ids=["unfenced", "fenced"],
)
async def test_a_stalled_writer_does_harm_only_without_fencing(
    cluster, checker, user, site, fenced, found
):
    await cluster.members["rest"].kill()
    await cluster.members["rest"].start(fenced=fenced)

    for kind, day in (("mqtt-log", open_day()), ("ems-log", past_day())):
        order = Order((site,), (kind,), day)
        with cluster.trap("lease-checked", "hold") as trap:
            async with without(cluster.members["overtaking"]):
                stalled = await user.ask(order)
                await eventually(trap.is_sprung)
            async with without(cluster.members["stalling"]):
                await expire_leases(cluster.stack)
                overtaking = await user.get(order)
            [file] = await user.files(overtaking.id)
            await user.read(overtaking.id, file)
        await user.ended(stalled)

    problems = await checker.problems()
    assert headings(problems) == found, problems


async def test_a_count_that_has_drifted_is_found(cluster, checker, user, site):
    task = await user.get(Order((site,), ("power-flow",), past_day()))

    await cluster.stack.mongo("Task").update_one({"_id": task.id}, {"$inc": {"counts.files": 1}})

    assert await checker.problems() == [f"wrong task: {task.id}: file_count is 2, not 1"]


async def test_a_body_that_is_not_the_upstreams_is_found(cluster, checker, user, site):
    [file] = await user.files((await user.get(Order((site,), ("power-flow",), past_day()))).id)

    await cluster.stack.postgres.execute(
        "UPDATE data_download_power_flow_point SET soc = 100 WHERE document_id = $1 AND seq = 7",
        file.document_id,
    )

    assert headings(await checker.problems()) == {"wrong file"}


async def test_an_object_that_nothing_points_to_is_found(cluster, checker):
    objects, key = cluster.stack.objects, "DataDownloadBinary/stray"
    await objects.send("PUT", key, b"x")

    problems = await checker.problems(patience=0)
    await objects.remove(key)

    assert f"orphaned object: {key}" in problems
