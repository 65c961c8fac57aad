"""What the task tests share. Every task that they wait for has its counts checked."""

import asyncio
import tempfile
from collections import Counter
from collections.abc import AsyncIterator
from datetime import date, timedelta
from pathlib import Path

import pytest

from datadownload import v1
from datadownload_services.task.plan.jobs import Jobs
from tests.support.pauses import paused
from tests.support.waiting import PATIENCE, collect, eventually

DAY = "2025-03-01"


def day(number):
    """Day 1 is DAY."""
    return (date.fromisoformat(DAY) + timedelta(number - 1)).isoformat()


def days(first, last):
    return [day(number) for number in range(first, last + 1)]


def today(stack):
    """In UTC, the zone of a test site."""
    return stack.clock().date().isoformat()


def state(message):
    enum = v1.TaskState if isinstance(message, v1.Task) else v1.ItemState
    return enum.Name(message.state).partition("_STATE_")[2].lower()


def order(sites, kinds="power-flow", first=1, last=None, **options):
    """The arguments of `create` and `estimate`. A day is its number, or a date."""
    sites = sites if isinstance(sites, list) else [sites]
    start, end = (day(n) if isinstance(n, int) else n for n in (first, last or first))
    serials = [getattr(site, "serial", site) for site in sites]
    return {"sites": serials, "kinds": kinds, "start_date": start, "end_date": end, **options}


async def create(user, *arguments, **options):
    return await user.tasks.create(**order(*arguments, **options))


async def run(user, *arguments, **options):
    return await ended(user, await create(user, *arguments, **options))


async def retried(user, task):
    return await ended(user, await user.tasks.retry(task.id))


async def ended(user, task, patience=2 * PATIENCE):
    async with asyncio.timeout(patience):
        task = await user.tasks.wait(task.id)
    await check_counts(user, task)
    return task


async def check_counts(user, task):
    """The task's counts equal its items and its files."""
    found = await items(user, task)
    states = Counter(map(state, found))
    assert task.total_count == len(found)
    assert task.done_count == len(found) - states["pending"]
    for name in ("success", "partial", "failed", "skipped"):
        assert getattr(task, f"{name}_count") == states[name], name
    failures = Counter(item.outcome for item in found if state(item) in ("failed", "partial"))
    assert {failure.outcome: failure.count for failure in task.failures} == failures
    outcomes = Counter(item.outcome for item in found)
    assert outcomes["reused"] <= task.reused_count <= outcomes["reused"] + outcomes["no_data"]
    assert task.file_count == sum(item.file_count for item in found) == len(await paths(user, task))
    assert state(task) == "cancelled" or not states["pending"]
    assert task.HasField("finish_time")
    assert not task.planning


async def reaches(user, task, condition):
    """The task, once the condition holds of it."""

    async def look():
        found = await user.tasks.get(task.id)
        return found if condition(found) else None

    return await eventually(look)


async def waits_for(user, task, reason):
    return await reaches(user, task, lambda found: found.waiting.reason == reason)


async def items(user, task, **filters):
    return await collect(user.tasks.items(task.id, **filters))


async def outcomes(user, task):
    return [item.outcome for item in await items(user, task)]


async def paths(user, task):
    return [document.logical_path async for document in user.tasks.documents(task.id)]


async def read(user, task, path, **options):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "file"
        await user.tasks.save_file(task.id, path, output=output, **options)
        return output.read_bytes()


async def records_of(stack, task):
    """How many records the task has, in all collections."""
    own = {"_id": {"$regex": f"^{task.id}"}}
    names = ("Task", "TaskSites", "TaskItem", "FileAttempt", "TaskDocument")
    return sum([await stack.mongo(name).count_documents(own) for name in names])


async def pages(http, path, field, **parameters):
    """Every page of a REST list."""
    found = []
    while True:
        reply = await http.get(f"/api/dataDownload/{path}", params=parameters)
        assert reply.status_code == 200, reply.text
        page = reply.json()
        found.append(page.get(field, []))
        if not page.get("nextPageToken"):
            return found
        parameters["pageToken"] = page["nextPageToken"]


def paused_step(stage):
    """Holds the next step of a stage once it has done its work, before it commits."""
    return paused(Jobs, "_commit", lambda _, task, step: task.job.stage == stage)


async def refused(error, call, match=None):
    """The error that the call ends in. A list is read to its end."""
    with pytest.raises(error, match=match) as raised:
        await (collect(call) if isinstance(call, AsyncIterator) else call)
    return raised.value


async def ids(tasks):
    return [task.id async for task in tasks]
