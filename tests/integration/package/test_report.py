"""DataDownloadReport.json says what is there, what is empty and what failed."""

from datetime import datetime

from datadownload import v1
from datadownload_services.package.zips.contents import Contents
from tests.integration.package.zips import (
    DAY,
    EMS_LOG,
    LAST_DAY,
    NEXT_DAY,
    ended_task,
    saved,
    sha256,
    started_task,
    zip_of,
)
from tests.support.pauses import paused
from tests.support.waiting import collect, eventually


async def test_the_report_says_exactly_what_is_there_empty_and_failed(stack, user, site):
    site.put("mqtt-log", NEXT_DAY, None, sub_type="203")
    site.fail(400, date=LAST_DAY)
    task = await ended_task(user, site, kinds="mqtt-log:203", end=LAST_DAY)
    result = await zip_of(user, task, format="csv")

    [(path, data)] = result.files.items()
    [failed] = await collect(user.tasks.items(task.id, state=v1.ITEM_STATE_FAILED))
    fetched_at = datetime.fromisoformat(result.report["files"][0].pop("fetchedAt"))
    assert task.create_time.seconds <= fetched_at.timestamp() <= stack.clock().timestamp()
    unit = {"taskId": task.id, "kind": "mqtt-log", "site": site.serial, "device": None}
    unit["subType"] = "203"
    counts = {"succeeded": 1, "skipped": 1, "failed": 1}
    file = {"path": path, "originalName": f"{DAY}.csv", "size": len(data), "sha256": sha256(data)}
    sound = {"revision": 1, "absentColumns": [], "untimedRows": 0}
    failure = {"fileName": None, "stage": "fetch", "reason": failed.last_failure.reason}
    assert result.report == {
        "complete": False,
        "simulated": False,
        "tasks": [{"id": task.id, "state": "partial_success", **counts, "error": None}],
        "files": [{**unit, **file, **sound, "date": DAY, "rows": site.mqtt_rows, "final": True}],
        "doubts": [],
        "empty": [{**unit, "date": NEXT_DAY, "final": True}],
        "failures": [{**unit, "date": LAST_DAY, **failure}],
    }


async def test_a_task_without_data_gives_a_complete_zip_of_the_report_alone(user, upstream):
    task = await ended_task(user, upstream.add_site(empty=True), kinds=["power-flow", EMS_LOG])
    result = await zip_of(user, task)
    assert (result.files, result.report["complete"]) == ({}, True)
    assert result.listed("empty", "kind") == [("ems-log",), ("power-flow",)]


async def test_a_failed_recording_is_named_and_the_others_are_packed(user, site):
    *good, bad = site.content("fault-record", DAY, device=site.device(0))
    site.fail(400, ids=bad.ids)
    result = await zip_of(user, await ended_task(user, site, kinds="fault-record:0"))
    assert list(result.files.values()) == [recording.data for recording in good]
    assert result.listed("failures", "device", "fileName") == [(site.device(0), bad.name)]
    assert result.listed("files", "final") == [(False,), (False,)]
    assert not result.report["complete"]


async def test_today_is_reported_as_not_final(stack, user, site):
    task = await ended_task(user, site, start=stack.clock().date())
    assert (await zip_of(user, task)).listed("files", "final") == [(False,)]


async def has_a_file(user, task):
    return (await user.tasks.get(task.id)).file_count == 1


async def test_an_unfinished_or_cancelled_task_makes_the_zip_incomplete(user, site):
    with site.gate(date=NEXT_DAY):
        task = await started_task(user, site, end=NEXT_DAY)
        await eventually(lambda: has_a_file(user, task))
        unfinished = await zip_of(user, task)
        await user.tasks.cancel(task.id)
    await user.tasks.wait(task.id)
    for state, result in (("running", unfinished), ("cancelled", await zip_of(user, task))):
        assert result.listed("tasks", "state") == [(state,)]
        assert result.listed("files", "date") == [(DAY,)]
        assert (result.report["complete"], result.report["failures"]) == (False, [])


async def test_a_task_that_ends_while_it_is_listed_is_not_called_complete(user, site):
    with site.gate(date=NEXT_DAY) as gate, paused(Contents, "_get", after=True) as listing:
        task = await started_task(user, site, end=NEXT_DAY)
        package = await user.packages.create(task.id)
        await listing.reached()
        gate.open()
        await user.tasks.wait(task.id)
    assert not (await saved(user, package)).report["complete"]


async def test_a_task_in_error_gives_what_it_got_and_its_error(stack, user, site):
    future = f"{stack.clock().year + 2}-01-01"
    task = await ended_task(user, site, kinds=["update-log", "power-flow"], start=future)
    result = await zip_of(user, task)
    assert result.listed("tasks", "state", "error") == [("error", task.error)]
    assert result.listed("files", "kind", "date") == [("update-log", None)]
    assert not result.report["complete"]
