"""Refreshes, revisions and days that settle, through whole tasks."""

import json
import random
from dataclasses import replace

import pytest

from datadownload import FailedPrecondition, NotFound, v1
from tests.integration.package.zips import DAY, EMS_LOG, zip_of
from tests.support.content import File, tar_gz
from tests.support.waiting import collect, eventually

FLOW, RECORDINGS = "power-flow", "fault-record:0"
every_storage = pytest.mark.parametrize("kind", [FLOW, "mqtt-log:203", EMS_LOG, RECORDINGS])


@pytest.fixture(scope="module")
async def own_stack(new_stack):
    async with new_stack() as running:
        yield running


@pytest.fixture
def stack(own_stack, logged_errors):
    yield own_stack
    own_stack.clock.reset()


@pytest.fixture
def site(upstream):
    return upstream.add_site()


@pytest.fixture
def get(stack, site):
    async def get(kind=FLOW, start=DAY, end=None, **options):
        """The ended task, and its first item."""
        tasks = stack.admin.tasks
        made = await tasks.create(
            site.serial, kinds=kind, start_date=start, end_date=end or start, **options
        )
        return await tasks.wait(made.id), (await collect(tasks.items(made.id)))[0]

    return get


async def packed(stack, task):
    return await zip_of(stack.admin, task, format="json")


def cut(content, rows):
    return {name: values[:rows] for name, values in content.items() if name != "index"}


def reasons(holder):
    return [doubt.reason for doubt in holder.doubts]


@every_storage
async def test_a_corrected_day_becomes_revision_2_and_the_older_task_keeps_its_bytes(
    stack, site, get, kind
):
    old, _ = await get(kind)
    before = await packed(stack, old)
    site.revise()
    _, reused = await get(kind)

    new, item = await get(kind, refresh=True)

    later, later_item = await get(kind)
    after = await packed(stack, new)
    assert (reused.outcome, reused.revision) == ("reused", 1)
    assert (item.outcome, item.revision, item.final, new.refresh) == ("revised", 2, True, True)
    assert (later_item.outcome, later_item.document_id) == ("reused", item.document_id)
    assert (await packed(stack, old)).files == before.files != after.files
    assert (await packed(stack, later)).files == after.files
    assert set(before.listed("files", "revision")) == {(1,)}
    assert set(after.listed("files", "revision", "final")) == {(2, True)}
    assert site.fetches() == 2


@every_storage
async def test_an_equal_body_records_only_that_it_was_checked(stack, site, get, kind):
    _, first = await get(kind)
    before = await stack.admin.documents.get(first.document_id)
    site.page_size = 2

    _, item = await get(kind, refresh=True)

    [after] = await collect(stack.admin.documents.revisions(item.document_id))
    assert (item.outcome, item.document_id, item.final) == ("unchanged", before.id, True)
    assert (after.generation, after.fetch_time) == (before.generation, before.fetch_time)
    assert after.check_time.ToDatetime() > before.check_time.ToDatetime()
    prefix = f"DataDownloadBinary/{before.id}/"
    await eventually(lambda: count(stack.object_keys(prefix)), equals=before.file_count)


async def count(listing):
    return len(await listing)


@every_storage
async def test_a_refresh_that_finds_nothing_loses_nothing(stack, site, get, kind):
    old, _ = await get(kind)
    site.empty = True

    await get(kind, refresh=True)
    task, item = await get(kind, refresh=True)

    found = await packed(stack, task)
    assert (item.outcome, item.revision, item.held_revision) == ("kept", 1, 2)
    assert found.files == (await packed(stack, old)).files != {}
    assert (found.report["complete"], found.listed("doubts", "reason")) == (True, [("vanished",)])
    revisions = await collect(stack.admin.documents.revisions(item.document_id))
    assert [(r.current, r.empty) for r in revisions] == [(True, False), (False, True)]

    site.empty = False
    _, item = await get(kind, refresh=True)
    assert (item.outcome, reasons(item), item.held_revision) == ("unchanged", [], 0)


@every_storage
async def test_a_refresh_that_fails_changes_nothing(stack, site, get, kind):
    _, first = await get(kind)
    before = await stack.admin.documents.get(first.document_id)
    site.revise()
    site.fail(403, ids=lambda ids: kind != RECORDINGS or ids[1:] == ("2",))

    task, _ = await get(kind, refresh=True)

    [after] = await collect(stack.admin.documents.revisions(before.id))
    before.update_time.CopyFrom(after.update_time)
    assert (task.state, after) == (v1.TASK_STATE_FAILED, before)
    stack.clock.advance(days=1, seconds=1)
    prefix = f"DataDownloadBinary/{before.id}/"
    await eventually(lambda: count(stack.object_keys(prefix)), equals=before.file_count)


async def test_the_catalogue_says_why_a_revision_came_and_how_many_rows_differ(stack, site, get):
    await get()
    content = site.content(FLOW, DAY)
    content["socArray"][10:13] = [100, 100, 100]
    content["index"] += 1
    site.put(FLOW, DAY, content)
    _, item = await get(refresh=True)

    first, second = await collect(stack.admin.documents.revisions(item.document_id))

    assert (first.revision_reason, first.current) == (v1.REVISION_REASON_FIRST, False)
    assert (second.revision_reason, second.changed_count) == (v1.REVISION_REASON_REFRESH, 3)
    assert first.request_key == second.request_key
    for current, revisions in ((None, [1, 2]), (True, [2]), (False, [1])):
        listed = await collect(stack.admin.documents.list(site=site.serial, current=current))
        assert [document.revision for document in listed] == revisions


@pytest.mark.parametrize("kind", [FLOW, EMS_LOG])
async def test_a_worse_body_is_held_until_an_admin_makes_it_current(stack, site, get, kind):
    _, first = await get(kind)
    content = site.content(FLOW, DAY)
    del content["runStatusArray"]
    site.put(FLOW, DAY, {name: values[::12] for name, values in cut(content, 288).items()})
    broken = File("log.tar.gz", tar_gz({"a": b"x" * 9000})[:-20])
    site.put("ems-log", DAY, broken, sub_type="EmsRunLog")
    _, kept = await get(kind, refresh=True)
    _, held = await collect(stack.admin.documents.revisions(first.document_id))

    made = await stack.admin.documents.make_current(held.id)

    _, item = await get(kind)
    assert (kept.outcome, kept.document_id) == ("kept", first.document_id)
    assert (made.current, item.outcome, item.document_id) == (True, "reused", held.id)
    assert reasons(item) == ([] if kind == FLOW else ["damaged"])
    with pytest.raises(FailedPrecondition):
        await stack.admin.documents.make_current(held.id)
    await stack.admin.documents.make_current(first.document_id)
    assert (await get(kind))[1].document_id == first.document_id
    audited = lambda: collect(stack.admin.audit.list(action="document.make_current"))  # noqa: E731
    await eventually(audited)


@every_storage
async def test_a_purge_takes_every_revision_and_the_day_can_be_fetched_again(
    stack, site, get, kind
):
    _, first = await get(kind)
    site.revise()
    _, second = await get(kind, refresh=True)

    purged = await stack.admin.documents.purge(site=site.serial, force=True)

    assert purged.deleted_count == 2
    await eventually(
        lambda: stack.object_keys(f"DataDownloadBinary/{first.document_id}"), equals=[]
    )
    _, again = await get(kind)
    assert (again.outcome, again.document_id, again.final) == ("fetched", second.document_id, True)
    with pytest.raises(NotFound):
        await stack.admin.documents.get(first.document_id)


@every_storage
async def test_an_empty_day_of_last_week_is_picked_up_after_its_device_uploads(
    stack, site, get, kind
):
    stack.clock.set("2025-03-18T09:00Z")
    site.empty = True
    early, empty = await get(kind)
    site.empty = False
    stack.clock.advance(hours=23)
    soon, _ = await get(kind)
    stack.clock.advance(hours=2)

    _, item = await get(kind)

    assert (empty.outcome, empty.final, soon.reused_count) == ("no_data", False, 1)
    assert (item.outcome, item.final, item.revision, site.fetches()) == ("fetched", True, 1, 2)
    assert (await packed(stack, early)).listed("empty", "final") == [(False,)]


async def test_a_short_day_is_rechecked_ever_more_rarely_and_freezes_with_its_doubt(
    stack, site, get
):
    site.put(FLOW, DAY, cut(site.content(FLOW, DAY), 100))
    fetched = []
    for days in (2, 2.5, 3.1, 5, 5.2, 9, 9.3, 31, 60):
        stack.clock.set(f"{DAY}T00:00Z")
        stack.clock.advance(days=days)
        task, item = await get()
        fetched += [days] * (item.outcome == "fetched")
        assert item.final == (days > 30)

    assert fetched == [2, 3.1, 5.2, 9.3, 31]
    found = await packed(stack, task)
    assert found.report["complete"]
    assert found.listed("doubts", "site", "date", "reason", "rows", "expectedRows") == [
        (site.serial, DAY, "short", 100, 288)
    ]


async def test_what_was_fetched_early_stays_when_the_upstream_has_pruned_it(stack, site, get):
    stack.clock.set("2025-03-11T09:00Z")
    await get()
    site.empty = True
    stack.clock.advance(days=5)

    task, item = await get()

    assert (item.outcome, item.row_count, item.final) == ("kept", 288, False)
    assert reasons(item) == ["vanished"]
    [data] = (await packed(stack, task)).files.values()
    assert len(json.loads(data)["rows"]) == 288


async def test_days_of_an_inverter_that_sleeps_at_night_lose_their_doubt_without_a_fetch(
    stack, site, get
):
    stack.clock.set("2025-03-20T09:00Z")
    days = [f"2025-03-1{n}" for n in range(5)]
    for day in days:
        site.put(FLOW, day, cut(site.content(FLOW, day), 60 if day == days[4] else 160))
    first, alone = await get()

    task, _ = await get(start=days[1], end=days[4])

    [judged_again] = await collect(stack.admin.tasks.items(first.id))
    assert (reasons(alone), alone.final) == (["short"], False)
    assert (reasons(judged_again), judged_again.final, site.fetches()) == ([], True, 5)
    [short] = await collect(stack.admin.tasks.items(task.id, doubtful=True))
    assert (short.date, short.doubts[0].expected_rows, short.final) == (days[4], 160, False)
    [coverage] = await collect(stack.admin.tasks.coverage(task.id))
    assert coverage.sites[0].doubtful_days == [3]
    [listed] = await collect(stack.admin.documents.list(site=site.serial, doubtful=True))
    assert listed.id == short.document_id
    merged = await zip_of(stack.admin, task, merge="csv")
    assert merged.listed("doubts", "date", "reason") == [(days[4], "short")]


@pytest.mark.parametrize("order", [1, -1])
async def test_a_column_that_goes_missing_is_doubted_in_whatever_order_the_days_come(
    stack, site, get, order
):
    stack.clock.set("2025-03-20T09:00Z")
    whole = site.content(FLOW, "2025-03-11")
    site.put(FLOW, "2025-03-11", {name: v for name, v in whole.items() if name != "socArray"})
    tasks = [(await get(start=day))[0] for day in (DAY, "2025-03-11")[::order]][::order]

    found = await packed(stack, tasks[1])

    assert found.listed("doubts", "reason", "detail") == [("missing_column", "soc")]
    assert found.listed("files", "absentColumns", "final") == [(["soc"], False)]
    site.put(FLOW, "2025-03-11", whole)
    stack.clock.advance(days=2)
    _, item = await get(start="2025-03-11")
    # A body that has been called final is never overwritten.
    assert (reasons(item), item.final, item.revision) == ([], True, 1 if order == 1 else 2)


async def test_a_damaged_recording_is_fetched_again_and_the_others_are_not(stack, site, get):
    stack.clock.set("2025-03-20T09:00Z")
    device = site.device(0)
    *others, last = site.content("fault-record", DAY, device=device)
    whole = replace(last, name="trip.tar.gz", data=tar_gz({"a": b"x" * 9000}))
    site.put("fault-record", DAY, [*others, replace(whole, data=whole.data[:-20])], device=device)
    task, damaged = await get(RECORDINGS)
    doubts = (await packed(stack, task)).listed("doubts", "reason", "detail")
    site.put("fault-record", DAY, [*others, whole], device=device)
    stack.clock.advance(days=2)

    _, item = await get(RECORDINGS)

    assert (doubts, damaged.final) == ([("damaged", "trip.tar.gz")], False)
    assert (reasons(item), item.final, len(site.requests(ids=bool))) == ([], True, 4)


@pytest.mark.parametrize("kind", [EMS_LOG, RECORDINGS])
@pytest.mark.parametrize("heals", [True, False])
async def test_a_whole_archive_stays_when_a_broken_one_comes_after_the_freeze_time(
    stack, site, get, kind, heals
):
    device = site.device(0)
    *others, last = site.content("fault-record", DAY, device=device)
    early, late = (tar_gz({"a": random.Random(0).randbytes(size)}) for size in (9000, 9900))

    async def fetched(data, days):
        recording = replace(last, name="trip.tar.gz", data=data)
        site.put("fault-record", DAY, [*others, recording], device=device)
        site.put("ems-log", DAY, File("trip.tar.gz", data), sub_type="EmsRunLog")
        stack.clock.set(f"{DAY}T12:00Z")
        stack.clock.advance(days=days)
        task, item = await get(kind)
        files = (await packed(stack, task)).files
        [stored] = (files[name] for name in files if name.endswith(".tar.gz"))
        return stored, reasons(item), item.final

    assert await fetched(early, 1) == (early, [], False)
    assert await fetched(late[:900], 5) == (early, ["vanished"], False)
    if heals:
        assert await fetched(late, 9) == (late, [], True)
    else:
        assert await fetched(late[:900], 40) == (early, ["vanished"], True)


async def test_values_stay_when_only_nulls_come_after_the_freeze_time(stack, site, get):
    stack.clock.set("2025-03-11T09:00Z")
    await get()
    content = cut(site.content(FLOW, DAY), 288)
    nulls = {name: [None] * 288 for name in content if "time" not in name.lower()}
    site.put(FLOW, DAY, content | nulls)
    stack.clock.advance(days=5)

    _, item = await get()

    assert (item.outcome, item.revision, reasons(item)) == ("kept", 1, ["vanished"])


async def test_a_reply_that_is_refused_stores_nothing_and_is_not_asked_for_again(stack, site, get):
    site.put(FLOW, DAY, site.content(FLOW, "2025-09-10"))
    site.put("ems-log", DAY, File("logs.tar.gz", b'{"error": "later"}'), sub_type="EmsRunLog")

    task, _ = await get([FLOW, EMS_LOG])

    archive, rows = await collect(stack.admin.tasks.items(task.id))
    assert {item.outcome for item in (archive, rows)} == {"upstream_invalid"}
    assert "logs.tar.gz is not a .tar.gz file, but JSON" in archive.last_failure.reason
    assert f"no row lies in {DAY}" in rows.last_failure.reason
    assert (await collect(stack.admin.documents.list(site=site.serial)), site.fetches()) == ([], 2)


async def test_a_file_of_no_bytes_is_no_data(site, get):
    site.put("ems-log", DAY, File("logs.tar.gz", b""), sub_type="EmsRunLog")

    assert (await get(EMS_LOG))[1].outcome == "no_data"


@pytest.mark.parametrize("merge", ["", "parquet"])
async def test_a_deleted_document_shows_in_its_task_and_the_rest_still_downloads(
    stack, site, get, merge
):
    site.put("event-alarm", DAY, None)
    task, _ = await get([FLOW, EMS_LOG, RECORDINGS, "event-alarm"], end="2025-03-11")
    tasks = stack.admin.tasks

    await stack.admin.documents.purge(site=site.serial, end_date=DAY, force=True)

    deleted = await collect(tasks.items(task.id, state=v1.ITEM_STATE_DELETED))
    assert [(item.date, item.outcome, item.final) for item in deleted] == [
        (DAY, "deleted", False)
    ] * 4
    assert len(await collect(tasks.items(task.id, state=v1.ITEM_STATE_SUCCESS))) == 4
    [coverage] = await collect(tasks.coverage(task.id))
    assert coverage.sites[0].days == [v1.ITEM_STATE_DELETED, v1.ITEM_STATE_SUCCESS]
    assert all(
        file.deleted == (file.date == DAY) for file in await collect(tasks.documents(task.id))
    )
    found = await zip_of(stack.admin, task, merge=merge)
    assert (found.report["complete"], len(found.files)) == (False, 6)
    assert found.listed("failures", "date", "stage") == [(DAY, "deleted")] * 6


async def test_a_task_whose_every_day_lies_in_the_future_is_an_error(stack, upstream):
    stack.clock.set("2025-03-10T20:00Z")
    west, east = (upstream.add_site(zone=zone).serial for zone in ("UTC", "Asia/Tokyo"))
    asked = {
        "kinds": FLOW,
        "start_date": "2025-03-11",
        "end_date": "2025-03-12",
        "up_to_today": True,
    }
    tasks = stack.admin.tasks

    none, one = [
        await tasks.wait((await tasks.create(sites, **asked)).id) for sites in (west, [west, east])
    ]

    assert (none.state, one.state, one.total_count) == (
        v1.TASK_STATE_ERROR,
        v1.TASK_STATE_COMPLETE,
        1,
    )
    assert none.error == (await tasks.estimate(west, **asked)).error
    assert "start date 2025-03-11 is in the future at every site" in none.error
