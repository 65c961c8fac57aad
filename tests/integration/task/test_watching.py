from contextlib import aclosing

import pytest

from datadownload import v1
from tests.integration.task.checks import create, day, ended, state
from tests.support.waiting import collect


async def next_where(changes, condition):
    async for task in changes:
        if condition(task):
            return task
    pytest.fail("the stream ended")


@pytest.mark.parametrize("transport", ["url", "grpc"])
async def test_a_watch_follows_the_counts_and_ends_with_the_task(stack, site, transport):
    user = await stack.user(url=getattr(stack, transport))
    with site.gate(date=day(1)) as first, site.gate(date=day(2)) as second:
        task = await create(user, site, last=2)
        async with aclosing(user.tasks.watch(task.id)) as changes:
            planned = await next_where(changes, lambda found: found.total_count)
            first.open()
            half = await next_where(changes, lambda found: found.done_count)
            second.open()
            *_, last = await collect(changes)

    assert [(state(t), t.done_count, t.total_count) for t in (planned, half, last)] == [
        ("running", 0, 2),
        ("running", 1, 2),
        ("complete", 2, 2),
    ]
    assert not any(t.HasField("time_left") for t in (planned, half, last))
    assert await collect(user.tasks.watch(task.id)) == [last]


async def test_the_time_left_follows_the_pace_so_far(new_stack, site):
    async with new_stack(work={"lease_ttl": 86_400}) as stack:
        user = stack.admin
        with site.gate(date=lambda date: date > day(3)):
            with site.gate(date=lambda date: date <= day(3)) as first_three:
                task = await create(user, site, last=5)
                await first_three.arrived(3)
                stack.clock.advance(hours=3)
            async with aclosing(user.tasks.watch(task.id)) as changes:
                task = await next_where(changes, lambda found: found.done_count == 3)

        assert round(task.time_left.ToSeconds() / 3600, 1) == 2
        assert not task.HasField("waiting")
        assert not (await ended(user, task)).HasField("time_left")


async def test_a_watch_says_that_a_device_is_uploading(alice, site):
    uploading = site.uploading()
    task = await create(alice, site, "ems-log:EmsRunLog")

    async with aclosing(alice.tasks.watch(task.id)) as changes:
        task = await next_where(changes, lambda t: t.waiting.reason == v1.WAIT_REASON_DEVICE_UPLOAD)
    uploading.clear()

    assert "uploading" in task.waiting.message
    task = await ended(alice, task)
    assert (state(task), task.HasField("waiting")) == ("complete", False)
