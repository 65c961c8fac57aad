from datadownload.errors import FailedPrecondition, NotFound
from datadownload_services.task.fetch.results import Results
from datadownload_services.task.store import tasks
from tests.integration.task.checks import (
    create,
    ended,
    ids,
    order,
    outcomes,
    paused_step,
    reaches,
    read,
    records_of,
    refused,
    run,
    state,
)
from tests.support.pauses import paused
from tests.support.waiting import collect, eventually


async def test_a_task_goes_at_once_from_outside_and_its_documents_stay(
    stack, alice, bob, site, monkeypatch
):
    monkeypatch.setattr(tasks, "_REMOVED_AT_ONCE", 2)
    task = await run(alice, site, "fault-record:0")
    other = await run(bob, site, "fault-record:0")
    file, *_ = await collect(alice.tasks.documents(task.id))
    data, records = await read(alice, task, file), await records_of(stack, task)

    with paused_step("delete") as half_way:
        await alice.tasks.delete(task.id)
        await half_way.reached()

        assert 0 < await records_of(stack, task) < records
        for user in (alice, stack.admin):
            for call in ("get", "items", "documents", "folder", "coverage", "retry", "delete"):
                await refused(NotFound, getattr(user.tasks, call)(task.id))
            await refused(NotFound, read(user, task, file))
        assert await ids(alice.tasks.list()) == await alice.tasks.batch_get(task.id) == []
        assert await ids(stack.admin.tasks.list(all_users=True, site=site.serial)) == [other.id]
        assert await ids(stack.admin.documents.referring_tasks(file.document_id)) == [other.id]

    await eventually(lambda: records_of(stack, task), equals=0)
    assert await read(bob, other, file) == data


async def test_the_last_task_leaves_its_document_for_the_next(stack, alice, site):
    task = await run(alice, site, request_id="again")
    await alice.tasks.delete(task.id)
    await eventually(lambda: records_of(stack, task), equals=0)

    assert await outcomes(alice, await run(alice, site, request_id="again")) == ["reused"]


async def test_only_a_task_that_has_ended_can_be_deleted(alice, site):
    with site.gate() as gate:
        task = await create(alice, site)
        await gate.arrived()
        await refused(FailedPrecondition, alice.tasks.delete(task.id), "is running")
        await alice.tasks.cancel(task.id)
        await refused(FailedPrecondition, alice.tasks.delete(task.id), "is cancelling")

    await alice.tasks.delete((await ended(alice, task)).id)
    assert await ids(alice.tasks.list()) == []


async def test_a_late_worker_brings_nothing_back(own_stack, site):
    user = own_stack.admin
    with paused(Results, "finish") as stalled:
        task = await create(user, site)
        await stalled.reached()
        await user.tasks.cancel(task.id)
        own_stack.clock.advance(hours=2)
        await reaches(user, task, lambda found: state(found) == "cancelled")
        await user.tasks.delete(task.id)
        await eventually(lambda: records_of(own_stack, task), equals=0)
    await stalled.returned()

    assert await records_of(own_stack, task) == 0
    assert (await user.tasks.estimate(**order(site))).frozen_count == 1


async def test_a_batch_deletes_what_the_caller_may_and_skips_the_rest(stack, alice, bob, site):
    first, second, foreign = [await run(user, "NOWHERE") for user in (alice, alice, bob)]
    with site.gate() as gate:
        running = await create(alice, site)
        await gate.arrived()
        chosen = [first.id, foreign.id, "no-such-task", running.id, second.id, first.id]

        assert await alice.tasks.batch_delete(chosen) == [first.id, second.id]

    assert await ids(alice.tasks.list()) == [(await ended(alice, running)).id]
    assert await stack.admin.tasks.batch_delete([foreign.id]) == [foreign.id]
