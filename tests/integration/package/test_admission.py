"""The limits on package jobs and the double-submit check. No worker runs, so jobs stay waiting."""

import asyncio
from collections import Counter

import pytest

from datadownload import AlreadyExists, ResourceExhausted, v1
from tests.integration.package.zips import API, ended_task
from tests.support.stack import without
from tests.support.waiting import collect, eventually


@pytest.fixture(scope="module")
async def stack(new_stack):
    async with new_stack(roles=without("package-worker")) as running:
        yield running


@pytest.fixture(scope="module")
async def addresses(stack):
    """Of two replicas, since one would take its own calls in turn."""
    async with stack.replica(["package"]) as replica:
        yield stack.grpc, replica.grpc


@pytest.fixture(autouse=True)
async def empty_queue(stack):
    yield
    stack.clock.reset()
    await stack.mongo("Package").delete_many({})


def submit(user, number, **options):
    return user.exports.create("tasks", {"description": number}, **options)


async def race(stack, addresses, user, numbers):
    clients = [stack.client(user.token, address) for address in addresses]
    calls = (submit(clients[place % 2], number) for place, number in enumerate(numbers))
    return await asyncio.gather(*calls, return_exceptions=True)


def outcomes(results):
    return Counter("taken" if isinstance(r, v1.Package) else r.reason for r in results)


async def fill(stack, job, count, **changes):
    """Copies of a job, as a quicker way to a long queue."""
    record = await stack.mongo("Package").find_one({"_id": job.id}, {"request": False})
    copies = [record | changes | {"_id": f"{job.id}-{number}"} for number in range(count)]
    await stack.mongo("Package").insert_many(copies)


async def test_fifty_submissions_race_for_sixteen_places(stack, addresses, user):
    results = await race(stack, addresses, user, range(50))
    assert outcomes(results) == {"taken": 16, "TOO_MANY_JOBS": 34}
    taken = {job.id for job in results if isinstance(job, v1.Package)}
    assert set(await stack.mongo("Package").distinct("_id")) == taken

    async def audited():
        entries = stack.admin.audit.list(user=user.name, action="package.create")
        return {entry.target async for entry in entries}

    await eventually(audited, equals=taken)
    reply = await stack.http(user.token).post(f"{API}/exports", json={"module": "tasks"})
    assert reply.status_code == 429
    assert (await submit(stack.admin, 0)).state == v1.PACKAGE_STATE_PENDING

    # A refused request is not remembered.
    refused = next(n for n, result in enumerate(results) if isinstance(result, ResourceExhausted))
    await user.packages.cancel(min(taken))
    assert (await submit(user, refused)).id not in taken


async def test_256_jobs_may_wait_in_all(stack, addresses, user):
    await fill(stack, await submit(stack.admin, 0), 250, owner_id="others")
    results = await race(stack, addresses, user, range(12))
    assert outcomes(results) == {"taken": 5, "QUEUE_FULL": 7}
    assert await stack.mongo("Package").count_documents({}) == 256
    await stack.mongo("Package").update_one({"owner_id": "others"}, {"$set": {"state": "running"}})
    assert (await submit(user, 99)).state == v1.PACKAGE_STATE_PENDING


async def test_a_double_submit_gives_the_first_job(stack, addresses, user):
    [first] = {job.id for job in await race(stack, addresses, user, [1] * 6)}
    others = [await submit(user, 2), await submit(user, 1, format="csv")]
    others.append(await submit(stack.admin, 1))
    assert len({first, *(job.id for job in others)}) == 4

    stack.clock.advance(minutes=4)
    assert (await submit(user, 1)).id == first
    stack.clock.advance(minutes=1, seconds=1)
    second = (await submit(user, 1)).id
    await user.packages.cancel(second)
    assert len({first, second, (await submit(user, 1)).id}) == 3


async def test_at_the_limit_a_repeat_is_answered_and_a_retry_refused(stack, user):
    failed, job = await submit(user, 0), await submit(user, 1, request_id="a")
    await stack.mongo("Package").update_one({"_id": failed.id}, {"$set": {"state": "failed"}})
    await fill(stack, job, 15, fingerprint="")
    assert (await submit(user, 1)).id == (await submit(user, 1, request_id="a")).id == job.id
    with pytest.raises(AlreadyExists):
        await submit(user, 2, request_id="a")
    with pytest.raises(ResourceExhausted):
        await user.packages.retry(failed.id)
    assert (await user.packages.get(failed.id)).state == v1.PACKAGE_STATE_FAILED


async def test_a_zip_shares_the_limit_and_a_download_waits_for_room(stack, user, site, tmp_path):
    task, export, stages = await ended_task(user, site), await submit(user, 0), set()
    await fill(stack, export, 15)
    with pytest.raises(ResourceExhausted):
        await user.packages.create(task.id)
    options = {"output": tmp_path / "a.zip", "on_progress": lambda now: stages.add(now.stage)}
    download = asyncio.create_task(user.download_task(task.id, **options))
    await eventually(lambda: "queueing" in stages)
    await stack.mongo("Package").delete_many({"_id": {"$ne": export.id}})
    [zipping] = await eventually(lambda: collect(user.packages.list(type=v1.PACKAGE_TYPE_TASKS)))
    assert (await user.packages.create(task.id)).id == zipping.id
    async with stack.replica(["package-worker"]):
        assert (await download).complete
