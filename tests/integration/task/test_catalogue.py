"""The part of the admin's catalogue that knows about tasks."""

from datadownload.errors import FailedPrecondition, InvalidArgument, NotFound, PermissionDenied
from datadownload_services.task.store.tasks import Tasks
from datadownload_services.task.views import catalogue
from tests.integration.task.checks import (
    DAY,
    create,
    day,
    days,
    ended,
    ids,
    items,
    outcomes,
    pages,
    read,
    refused,
    run,
    today,
)
from tests.support.pauses import paused
from tests.support.waiting import collect, eventually

KIND = "alarm-snapshot"


async def document_of(user, task):
    return (await items(user, task))[0].document_id


async def test_the_tasks_that_got_a_document_refer_to_it_newest_first(stack, alice, bob, site):
    site.fail(403, times=1)
    failed, *got = [await run(user, site, KIND) for user in (alice, alice, bob, alice)]
    document_id = await document_of(alice, failed)

    route = f"documents/{document_id}/tasks"
    found = await pages(stack.http(stack.admin_token), route, "tasks", pageSize=2)

    assert [[task["id"] for task in page] for page in found] == [
        [got[2].id, got[1].id],
        [got[0].id],
    ]
    await refused(PermissionDenied, alice.documents.referring_tasks(document_id))
    await refused(PermissionDenied, alice.documents.delete(document_id, force=True))
    await refused(PermissionDenied, alice.documents.purge(site=site.serial, force=True))


async def test_a_forced_deletion_keeps_the_listing_and_the_day_can_be_fetched_again(
    stack, alice, site
):
    task = await run(alice, site, [KIND, "fault-record:0", "power-flow"])
    files = await collect(alice.tasks.documents(task.id))

    for item in await items(alice, task):
        error = await refused(FailedPrecondition, stack.admin.documents.delete(item.document_id))
        assert error.reason == "DOCUMENT_IN_USE"
        await stack.admin.documents.delete(item.document_id, force=True)

    for file in files:
        file.deleted = True
    assert await collect(alice.tasks.documents(task.id)) == files
    assert await alice.tasks.get(task.id) == task
    for file in files:
        error = await refused(NotFound, read(alice, task, file), "document was deleted")
        assert error.reason == "DOCUMENT_DELETED"
    await refused(NotFound, stack.admin.documents.delete(files[0].document_id))

    site.revise()
    assert await outcomes(alice, await run(alice, site, KIND)) == ["fetched"]
    assert await read(alice, task, files[0]) == site.content(KIND, DAY).data


async def test_no_force_is_needed_once_the_tasks_are_deleted(stack, alice, upstream):
    task = await run(alice, upstream.add_site(empty=True))
    document_id, documents = await document_of(alice, task), stack.admin.documents
    await refused(FailedPrecondition, documents.delete(document_id), "tasks refer")

    with paused(Tasks, "remove_some") as before_any_record_goes:
        await alice.tasks.delete(task.id)
        await before_any_record_goes.reached()
        assert await ids(documents.referring_tasks(document_id)) == []
        await documents.delete(document_id)

    audited = {"target": document_id, "action": "document.delete"}
    [entry] = await eventually(lambda: collect(stack.admin.audit.list(**audited)))
    assert entry.user == "admin"


async def test_not_even_force_deletes_a_document_that_is_being_fetched(stack, alice, site):
    first = await run(alice, site, KIND, date := today(stack))
    document_id, documents = await document_of(alice, first), stack.admin.documents
    with site.gate() as gate:
        refresh = await create(alice, site, KIND, date)
        await gate.arrived()

        error = await refused(FailedPrecondition, documents.delete(document_id, force=True))
        purged = await documents.purge(site=site.serial, force=True)

    assert error.reason == "FETCH_IN_PROGRESS"
    assert (purged.deleted_count, purged.fetching_count) == (0, 1)
    assert await outcomes(alice, await ended(alice, refresh)) == ["fetched"]


async def test_a_purge_deletes_what_matches_and_spares_what_tasks_use(
    stack, alice, site, monkeypatch
):
    monkeypatch.setattr(catalogue, "_PURGE_PAGE", 2)
    await alice.tasks.delete((await run(alice, site, KIND, last=5)).id)
    await run(alice, site, KIND, 2)
    documents = stack.admin.documents

    async def purge(**options):
        reply = await documents.purge(site=site.serial, end_date=day(4), **options)
        left = sorted([document.unit.date async for document in documents.list(site=site.serial)])
        return reply.deleted_count, reply.in_use_count, left

    assert await purge(dry_run=True) == (3, 1, days(1, 5))
    assert await purge() == (3, 1, [day(2), day(5)])
    assert await purge(force=True) == (1, 0, [day(5)])
    await refused(InvalidArgument, documents.purge(force=True), "everything")
