"""Work that kills every worker that takes it."""

import pytest

from datadownload import v1
from datadownload_services.roles import SERVICE_ROLES, WORKER_ROLES
from tests.chaos.expiry import expire_claims, expire_leases
from tests.chaos.orders import Order, past_day
from tests.support.waiting import collect, eventually

LAYOUT = {"services": [*SERVICE_ROLES, "gateway"], "workers": WORKER_ROLES}
REASON = "its worker died or stalled 3 times in a row"


@pytest.fixture
def kill_three_times(cluster):
    async def run(step, begin, end):
        """Gives what `end` makes of the id from `begin`, with the fourth worker still at risk."""
        workers = cluster.members["workers"]
        with cluster.trap(step, "kill") as trap:
            work_id = await begin
            for _ in range(3):
                await eventually(workers.is_dead)
                await expire_leases(cluster.stack)
                trap.set()
                await workers.start()
                await expire_claims(cluster.stack)
            ended = await end(work_id)
            assert not trap.is_sprung()
            return ended

    return run


async def test_an_item_fails_with_that_reason_and_can_be_retried(
    checker, user, site, kill_three_times
):
    order = Order((site,), ("power-flow",), past_day())

    task = await kill_three_times("body-fetched", user.ask(order), user.ended)

    [item] = await collect(user.client.tasks.items(task.id))
    assert (item.outcome, item.last_failure.reason) == ("worker_lost", REASON)
    assert task.state == v1.TASK_STATE_FAILED
    assert (await user.retry(task.id)).state == v1.TASK_STATE_COMPLETE
    assert await checker.problems() == []


async def test_a_task_that_cannot_be_planned_ends_in_error(checker, user, site, kill_three_times):
    order = Order((site,), ("power-flow",), past_day())

    task = await kill_three_times("plan-begun", user.ask(order), user.ended)

    assert (task.state, task.error) == (v1.TASK_STATE_ERROR, f"planning failed: {REASON}")
    assert await checker.problems() == []


async def test_a_package_fails_with_that_reason_and_leaves_no_object(
    cluster, checker, user, site, kill_three_times
):
    task = await user.get(Order((site,), ("ems-log",), past_day()))

    package = await kill_three_times("package-uploaded", user.pack([task.id]), user.packed)

    assert (package.state, package.error) == (v1.PACKAGE_STATE_FAILED, REASON)
    await eventually(lambda: cluster.stack.object_keys("DataDownloadPackage/"), equals=[])
    assert (await user.retry_package(package.id)).state == v1.PACKAGE_STATE_COMPLETE
    assert await checker.problems() == []
