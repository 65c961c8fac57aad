"""SIGKILL at each step between PostgreSQL, MongoDB and S3.

The workers die with DocumentService, so no retry of theirs can hide what a crash left. Their
claims expire only once the reads and the sweeps have been checked.
"""

import asyncio

import pytest

from datadownload import v1
from datadownload.errors import NotFound
from tests.chaos.expiry import expire_claims, expire_leases
from tests.chaos.leftovers import leftovers
from tests.chaos.orders import Order, open_day, past_day
from tests.support.waiting import collect, eventually

LAYOUT = {
    "front": ["account", "file-request", "task", "gateway", "plan-worker"],
    "back": ["document", "package", "fetch-worker", "package-worker"],
}


@pytest.fixture
def crash(cluster):
    async def crash(step, work, about=""):
        """Kill the back at a step of `work`, start it again, and give the work's future."""
        back = cluster.members["back"]
        with cluster.trap(step, "kill", about):
            working = asyncio.ensure_future(work)
            await eventually(back.is_dead)
        await expire_leases(cluster.stack)
        await back.start()
        return working

    return crash


async def swept(cluster):
    await eventually(lambda: leftovers(cluster.stack), equals=[])


async def stored(user, order):
    """A task's id, its one file, and the edition of that."""
    task = await user.get(order)
    [file] = await user.files(task.id)
    return task.id, file, await user.read(task.id, file)


@pytest.mark.parametrize(
    ("kind", "step", "committed"),
    [
        ("mqtt-log", "rows-copied", False),
        ("mqtt-log", "rows-committed", True),
        ("mqtt-log", "rows-mirrored", True),
        ("mqtt-log", "renders-cleared", True),
        ("ems-log", "file-recorded", False),
        ("ems-log", "file-uploaded", False),
        ("ems-log", "file-switching", False),
        ("ems-log", "file-published", True),
    ],
)
async def test_a_refresh_happens_whole_or_not_at_all(
    cluster, checker, user, site, crash, kind, step, committed
):
    order = Order((site,), (kind,), open_day())
    first, file, old = await stored(user, order)

    asking = await crash(step, user.ask(order))

    assert (await user.read(first, file) != old) == committed
    await swept(cluster)
    await expire_claims(cluster.stack)
    assert (await user.ended(await asking)).success_count == 1
    assert await checker.problems() == []


@pytest.mark.parametrize(
    ("kind", "step", "committed"),
    [
        ("mqtt-log", "rows-compared", False),
        ("mqtt-log", "rows-committed", True),
        ("fault-record", "files-weighed", False),
    ],
)
async def test_a_revision_comes_whole_or_not_at_all_and_leaves_the_older_one(
    cluster, checker, user, site, crash, kind, step, committed
):
    checker.history.unpruned_sites.add(site)
    first = await user.get(Order((site,), (kind,), past_day()))
    file, *_ = await user.files(first.id)
    old = await user.read(first.id, file)

    asking = await crash(step, user.ask(Order((site,), (kind,), past_day(), refresh=True)))

    revisions = await collect(cluster.admin.documents.revisions(file.document_id))
    assert [each.current for each in revisions] == ([False, True] if committed else [True])
    await swept(cluster)
    await expire_claims(cluster.stack)
    assert (await user.ended(await asking)).success_count == 1
    assert await user.read(first.id, file) == old
    assert await checker.problems() == []


@pytest.mark.parametrize(
    "step",
    [
        *("render-reserved", "render-recorded", "render-uploaded"),
        *("render-switching", "render-published"),
    ],
)
async def test_a_download_outlasts_the_crash_of_its_render(
    cluster, checker, user, site, crash, step
):
    task_id, file, edition = await stored(user, Order((site,), ("mqtt-log",), past_day()))

    reading = await crash(step, user.read(task_id, file, "csv"))

    assert await reading == edition
    assert await checker.problems() == []
    assert len(await cluster.stack.object_keys(f"DataDownloadRenderCache/{file.document_id}")) >= 2


@pytest.mark.parametrize(
    ("kind", "step", "deleted"),
    [
        ("mqtt-log", "rows-deleting", False),
        ("mqtt-log", "rows-deleted", True),
        ("ems-log", "file-deleting", False),
        ("ems-log", "file-deleted", True),
        ("ems-log", "object-removed", True),
    ],
)
async def test_a_deletion_happens_whole_and_audited_or_not_at_all(
    cluster, checker, user, site, crash, kind, step, deleted
):
    task_id, file, edition = await stored(user, Order((site,), (kind,), past_day()))
    document = await cluster.admin.documents.get(file.document_id)
    # Earlier uploads that were abandoned are removed again and again, which is the same step.
    about = document.id if step == "object-removed" else ""

    await (await crash(step, checker.admin.delete_document(document), about))

    assert await user.read(task_id, file) == (None if deleted else edition)
    assert await checker.problems() == []

    async def audited():
        entries = await collect(cluster.admin.audit.list(action="document.delete"))
        return document.id in [entry.target for entry in entries]

    await eventually(audited, equals=deleted)


@pytest.mark.parametrize("step", ["package-recorded", "package-uploaded", "package-switching"])
async def test_a_package_is_offered_only_once_it_is_whole(
    cluster, checker, user, site, crash, step
):
    task = await user.get(Order((site,), ("power-flow", "ems-log"), past_day()))

    package_id = await (await crash(step, user.pack([task.id])))

    assert (await user.client.packages.get(package_id)).state == v1.PACKAGE_STATE_RUNNING
    await swept(cluster)
    await expire_claims(cluster.stack)
    assert (await user.packed(package_id)).done_count == 2
    assert await checker.problems() == []


async def test_an_export_whose_worker_is_killed_is_made_once_by_the_next(
    cluster, checker, user, site, crash, tmp_path
):
    task, client = await user.get(Order((site,), ("power-flow",), past_day())), user.client

    job = await (await crash("package-recorded", client.exports.create("tasks", format="csv")))

    checker.packages[job.id] = None
    assert (await client.packages.get(job.id)).state == v1.PACKAGE_STATE_RUNNING
    await swept(cluster)
    await expire_claims(cluster.stack)
    await client.packages.save(job, output=tmp_path / "tasks.csv")
    _, row = (tmp_path / "tasks.csv").read_text().splitlines()
    assert row.startswith(f"{task.id},complete,")
    assert await checker.problems() == []


async def test_a_package_whose_deletion_crashed_leaves_nothing(checker, user, site, crash):
    task = await user.get(Order((site,), ("ems-log",), past_day()))
    package = await user.packed(await user.pack([task.id]))

    await (await crash("package-removed", user.delete_package(package.id)))

    with pytest.raises(NotFound):
        await user.client.packages.get(package.id)
    assert await checker.problems() == []


@pytest.mark.parametrize("step", ["body-stored", "result-writing"])
async def test_a_frozen_day_that_was_stored_but_not_bound_is_not_fetched_again(
    cluster, checker, user, site, crash, step
):
    order = Order((site,), ("power-flow",), past_day())

    task_id = await (await crash(step, user.ask(order)))
    await expire_claims(cluster.stack)

    assert (await user.ended(task_id)).success_count == 1
    assert [len(checker.upstream.editions[unit]) for unit in order.units(site)] == [1]
    assert await checker.problems() == []
