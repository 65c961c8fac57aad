"""Days that are lists of files."""

import pytest

from datadownload import v1
from datadownload.errors import NotFound
from datadownload_services.task.fetch import list_fetching
from datadownload_services.task.plan import planning
from tests.integration.task.checks import (
    DAY,
    create,
    ended,
    items,
    paths,
    read,
    retried,
    run,
    state,
    today,
)
from tests.support.content import Recording
from tests.support.waiting import collect

KIND = "fault-record:0"
A, B, C = (Recording(7, n, f"{name}.dat", name.encode()) for n, name in enumerate("abc"))


def serve(site, *recordings, date=DAY):
    """Gives the day's folder."""
    site.put("fault-record", date, list(recordings), device=site.device(0))
    return f"{site.serial}/FaultRecord/{site.device(0)}/{date}"


async def files(user, task):
    found = await paths(user, task)
    return {path.rpartition("/")[2]: await read(user, task, path) for path in found}


async def attempts(user, task):
    [item] = await items(user, task)
    return await collect(user.tasks.file_attempts(task.id, item.key))


async def test_a_retry_downloads_only_the_failed_file_and_the_day_freezes(stack, alice, site):
    serve(site, A, B, C)
    fault = site.fail(500, ids=B.ids)

    task = await run(alice, site, KIND)

    [item] = await items(alice, task)
    assert (state(task), state(item), item.final) == ("partial_success", "partial", False)
    assert (item.file_count, item.failed_file_count) == (2, 1)
    assert "b.dat" in item.last_failure.reason
    assert await files(alice, task) == {"a.dat": b"a", "c.dat": b"c"}
    assert [(state(a), a.automatic_attempts) for a in await attempts(alice, task)] == [
        ("success", 1),
        ("failed", 4),
        ("success", 1),
    ]
    assert (await stack.admin.documents.get(item.document_id)).state == v1.DOCUMENT_STATE_MUTABLE

    fault.clear()
    site.log.clear()
    task = await retried(alice, task)

    assert [request.ids for request in site.requests(ids=bool)] == [B.ids]
    assert (state(task), task.file_count) == ("complete", 3)
    assert [a.manual_attempts for a in await attempts(alice, task)] == [0, 1, 0]
    assert (await stack.admin.documents.get(item.document_id)).state == v1.DOCUMENT_STATE_FROZEN


async def test_the_files_of_a_day_are_fetched_side_by_side(alice, site):
    serve(site, A, B, C)

    with site.gate(ids=bool) as gate:
        task = await create(alice, site, KIND)
        await gate.arrived(3)

    assert await files(alice, await ended(alice, task)) == {
        "a.dat": b"a",
        "b.dat": b"b",
        "c.dat": b"c",
    }


async def test_another_task_fetches_only_what_a_past_day_lacks(alice, bob, site):
    serve(site, A, B)
    site.fail(403, times=1, ids=B.ids)
    partial = await run(alice, site, KIND)
    site.log.clear()

    assert (await run(bob, site, KIND)).file_count == 2
    assert (await retried(alice, partial)).file_count == 2

    assert [request.ids for request in site.requests()] == [(), B.ids]


async def test_a_failed_refresh_leaves_the_old_file_to_the_older_task(stack, alice, bob, site):
    folder = serve(site, A, B, date=(date := today(stack)))
    older = await run(alice, site, KIND, date)
    serve(site, Recording(7, 0, "a.dat", b"new"), B, date=date)
    site.fail(403, ids=B.ids)

    newer = await run(bob, site, KIND, date)

    assert state(newer) == "partial_success"
    assert await files(bob, newer) == {"a.dat": b"new"}
    assert await files(alice, older) == {"a.dat": b"new", "b.dat": b"b"}
    old = (await collect(alice.tasks.folder(older.id, folder)))[1].document
    with pytest.raises(NotFound):
        await read(bob, newer, old)


async def test_a_file_missing_from_a_later_listing_stays(stack, alice, site):
    serve(site, A, B, date=(date := today(stack)))
    await run(alice, site, KIND, date)
    serve(site, B, C, date=date)

    task = await run(alice, site, KIND, date)

    assert await files(alice, task) == {"a.dat": b"a", "b.dat": b"b", "c.dat": b"c"}


async def test_an_item_fails_when_all_its_files_do(alice, site):
    serve(site, A, Recording(7, 1, "nothing.dat", None))
    site.fail(403, ids=A.ids)

    task = await run(alice, site, KIND)

    assert state(task) == "failed"
    found = await attempts(alice, task)
    assert [a.outcome for a in found] == ["upstream_rejected", "upstream_invalid"]


async def test_files_stay_bound_when_a_retry_cannot_list(alice, site):
    serve(site, A, B)
    site.fail(403, times=1, ids=B.ids)
    task = await run(alice, site, KIND)
    site.fail(403, times=1, ids=())

    task = await retried(alice, task)

    assert (state(task), await files(alice, task)) == ("partial_success", {"a.dat": b"a"})
    assert (await retried(alice, task)).file_count == 2


async def test_a_failed_file_that_is_no_longer_listed_is_no_failure(alice, site):
    serve(site, A, B)
    site.fail(403, ids=B.ids)
    task = await run(alice, site, KIND)
    serve(site, A)

    task = await retried(alice, task)

    assert (state(task), task.file_count) == ("complete", 1)


async def test_repeated_names_gain_the_ids_however_the_day_is_got(alice, site, monkeypatch):
    names = ("wave.dat", "wave.dat", "wave_7_0.dat", "a/b%2F.dat")
    serve(site, *(Recording(7, n, name, b"%d" % n) for n, name in enumerate(names)))
    fetched, planned = await run(alice, site, KIND), await run(alice, site, KIND)
    monkeypatch.setattr(planning, "_MAX_LISTED_FILES", 1)
    left_to_a_worker = await run(alice, site, KIND)

    for task in (fetched, planned, left_to_a_worker):
        assert await files(alice, task) == {
            "wave_7_0_7_0.dat": b"0",
            "wave_7_1.dat": b"1",
            "wave_7_0.dat": b"2",
            "a%2Fb%252F.dat": b"3",
        }
    assert site.fetches() == 1


async def test_a_file_is_readable_at_once_and_no_other_starts_after_a_cancel(
    stack, alice, site, monkeypatch
):
    monkeypatch.setattr(list_fetching, "_AT_ONCE", 1)
    serve(site, A, B, C)
    with site.gate(ids=B.ids) as gate:
        task = await create(alice, site, KIND)
        await gate.arrived()
        assert await files(alice, task) == {"a.dat": b"a"}
        await alice.tasks.cancel(task.id)

    task = await ended(alice, task)

    assert await files(alice, task) == {"a.dat": b"a"}
    assert site.requests(ids=C.ids) == []
    [document] = await collect(stack.admin.documents.list(device=site.device(0)))
    assert document.file_count == 2
