"""`datadownload task`, `package`, `notifications`, `kinds` and `link`."""

import json
from pathlib import Path

import pytest

from datadownload_services.package.zips.packing import Packing
from tests.acceptance.belongings import failed_package
from tests.integration.package.zips import (
    DAY,
    EMS_LOG,
    NEXT_DAY,
    ended_task,
    put_log,
    read_zip,
    sha256,
)
from tests.support.content import tar_gz
from tests.support.pauses import paused
from tests.support.waiting import eventually

TWO_DAYS = ("--from", DAY, "--to", NEXT_DAY, "--kind", "power-flow")


async def test_a_task_is_created_followed_found_described_and_deleted(cli, site):
    task = await cli.line("task", "create", site.serial, *TWO_DAYS, "--description", "Ticket 7")
    assert await cli.fields("task", "watch", task) == await cli.fields("task", "show", task)
    shown = await cli.fields("task", "show", task)
    assert (shown["State"], shown["Progress"]) == ("complete", "2 of 2 items")

    await cli("task", "describe", task, "Ticket 8")
    filters = ("--site", site.serial, "--state", "complete", "--created-after", "2025-01-01")
    [row] = await cli.table("task", "list", *filters, "--description", "ticket 8")
    assert (row["ID"], row["SITES"], row["DATES"]) == (task, site.serial, f"{DAY}..{NEXT_DAY}")
    assert await cli.table("task", "list", "--description", "ticket 7") == []

    deleted = await cli("task", "delete", task, "other")
    assert (deleted.stdout, "other" in deleted.stderr) == (f"Deleted task {task}.\n", True)
    assert task in await cli.error("task", "show", task)


async def test_a_running_task_can_be_cancelled_but_not_deleted(cli, site):
    with site.gate() as gate:
        task = await cli.line("task", "create", site.serial, *TWO_DAYS)
        await gate.arrived()
        assert "is running" in await cli.error("task", "delete", task)
        assert await cli.line("task", "cancel", task) == f"Task {task} is cancelling."
    assert (await cli.fields("task", "watch", task, status=1))["State"] == "cancelled"


async def test_a_failed_recording_is_found_and_retried(cli, user, site, upstream):
    bad = site.content("fault-record", NEXT_DAY, device=site.device(0))[-1]
    fault, unknown = site.fail(400, ids=bad.ids), upstream.new_serial()
    task = (await ended_task(user, site, unknown, kinds="fault-record:0", end=NEXT_DAY)).id
    await cli("task", "watch", task, status=3)

    grid = (await cli("task", "coverage", task)).stdout.splitlines()
    assert [site.serial, "#~"] in map(str.split, grid)
    assert [unknown, "X"] in (line.split()[:2] for line in grid)
    [item] = await cli.table("task", "items", task, "--state", "partial")
    attempts = await cli.table("task", "attempts", task, item["KEY"])
    assert [row["FILE"] for row in attempts if row["STATE"] == "failed"] == [bad.name]

    fault.clear()
    upstream.add_site(serial=unknown)
    await cli("task", "retry", task)
    await cli("task", "watch", task)
    [block] = await cli.json("task", "coverage", task)
    assert [row["days"] for row in block["sites"]] == [["ITEM_STATE_SUCCESS"] * 2] * 2


async def test_a_tasks_files_are_browsed_saved_and_linked(stack, cli, user, site):
    log = put_log(site, DAY, tar_gz({"./log/a.txt": b"first"}))
    task = (await ended_task(user, site, kinds=["power-flow", EMS_LOG])).id
    [top] = await cli.table("task", "tree", task)
    folders = await cli.table("task", "tree", task, top["PATH"])
    assert [row["PATH"] for row in folders] == [
        f"{site.serial}/EmsLog/",
        f"{site.serial}/PowerFlow/",
    ]
    archive, chart = (row["PATH"] for row in await cli.table("task", "files", task))

    assert chart in await cli.error("task", "save", task, chart.replace("html", "json"), "-o", "x")
    await cli("task", "save", task, chart, "--format", "json", "-o", "day.json")
    assert json.loads(Path("day.json").read_text())["document"]["date"] == DAY
    [member] = await cli.table("task", "archive", task, archive)
    await cli("task", "save", task, archive, "--member", member["PATH"], "-o", "a.txt")
    assert Path("a.txt").read_bytes() == b"first"
    assert (await stack.http().get(await cli.line("task", "link", task, archive))).content == log


async def test_a_package_is_built_followed_downloaded_and_deleted(stack, cli, user, site):
    tasks = [(await ended_task(user, site, start=day)).id for day in (DAY, NEXT_DAY)]
    package = await cli.line("package", "create", *tasks, "--format", "csv")
    shown = await cli.fields("package", "watch", package)
    assert shown == await cli.fields("package", "show", package)
    [row] = await cli.table("package", "list", "--state", "complete")
    assert (row["ID"], row["DONE"]) == (package, "2/2")

    await cli("package", "download", package, "-o", "out.zip")
    result = read_zip("out.zip")
    assert {path.split("/")[0] for path in result.files} == set(tasks)
    assert sha256(result.data) == shown["SHA-256"]
    route = f"/api/dataDownload/packages/{package}/file"
    for command in (("package", "link", package), ("link", route)):
        assert (await stack.http().get(await cli.line(*command))).content == result.data

    await cli("package", "delete", package)
    assert await cli.table("package", "list") == []


@pytest.mark.parametrize("path", ["PowerFlow", f"PowerFlow/{DAY}.html"], ids=["folder", "file"])
async def test_chosen_paths_give_a_zip_or_the_one_file(cli, user, site, path):
    task = await ended_task(user, site, kinds=["power-flow", "event-alarm"], end=NEXT_DAY)
    await cli("package", "create", task.id, "--path", f"{site.serial}/{path}", "-o", "out")
    if path == "PowerFlow":
        assert read_zip("out").listed("files", "kind") == [("power-flow",)] * 2
    else:
        assert Path("out").read_bytes().lower().startswith(b"<!doctype html>")


async def test_a_package_that_is_left_short_of_a_task_says_so(cli, user, site):
    task = await ended_task(user, site)
    made = await cli("package", "create", task.id, "mistyped")
    assert made.stderr == "Skipped task mistyped: it was not found.\n"
    await cli("package", "watch", made.stdout.strip())


async def test_a_package_is_cancelled_and_a_failed_one_retried(cli, user, site):
    task = await ended_task(user, site)
    with paused(Packing, "pack"):
        package = await cli.line("package", "create", task.id)
        assert await cli.line("package", "cancel", package) == f"Package {package} is cancelled."
    assert "cancelled" in await cli.error("package", "download", package, "-o", "out.zip")

    failed = await failed_package(user, site)
    assert await cli.line("package", "retry", failed.id) == f"Package {failed.id} is pending."
    assert (await cli.fields("package", "watch", failed.id, status=1))["Error"] == failed.error


async def test_notifications_are_listed_counted_and_marked(cli, user, site):
    tasks = [(await ended_task(user, site)).id for _ in range(2)]
    await eventually(user.notifications.unread_count, equals=2)
    newer, older = await cli.table("notifications")
    assert [older["ITS ID"], newer["ITS ID"]] == tasks
    assert await cli.line("notifications", "mark-read", older["ID"]) == "1 left unread."
    assert await cli.table("notifications", "--unread") == [newer]
    await cli("notifications", "mark-read", "--all")
    assert await cli.line("notifications", "count") == "0"


async def test_kinds_says_what_may_follow_the_colon(cli):
    kinds = {row["KIND"]: row["AFTER THE COLON"] for row in await cli.table("kinds")}
    assert len(kinds) == 7
    assert (kinds["power-flow"], kinds["mqtt-log"]) == ("-", "cmdType (required)")
