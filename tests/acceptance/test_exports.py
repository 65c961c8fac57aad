"""Exports from the command line, which is the blocking SDK, through the gateway and over gRPC."""

import hashlib
from pathlib import Path

import openpyxl
import pytest

from tests.client.commands import Commands
from tests.integration.package.zips import DAY, NEXT_DAY, ended_package, ended_task


@pytest.fixture(scope="module")
async def work(stack, upstream):
    owner = await stack.user()
    task = await ended_task(owner, upstream.add_site(), end=NEXT_DAY)
    await ended_package(owner, task)
    return owner, task


async def test_an_export_is_saved_under_the_servers_name_or_a_given_one(url, work):
    owner, task = work
    cli, asked = Commands(url, owner.token), ("export", "run", "task_items", f"taskId={task.id}")
    line = await cli.line(*asked)
    [path] = Path().glob("task_items_*")
    assert line.startswith(f"Saved {path}: 2 rows, ")
    assert [cell.value for cell in openpyxl.load_workbook(path).active["E"]][1:] == [DAY, NEXT_DAY]

    job = await cli.json(*asked, f"date={DAY}", "-o", "one.csv")
    assert (job["format"], job["doneCount"]) == ("csv", 1)
    assert Path("one.csv").read_text(encoding="utf-8-sig").startswith("Site,Kind,")


async def test_an_export_is_a_package_whose_download_needs_no_report(url, work):
    cli = Commands(url, work[0].token)
    job = await cli.line("export", "run", "tasks", "state=complete", "--no-wait")
    line = await cli.line("package", "download", job, "-o", ".")
    shown = await cli.fields("package", "show", job)
    assert line.endswith(hashlib.sha256(Path(shown["File"]).read_bytes()).hexdigest())
    assert (shown["Filters"], shown["Progress"]) == ("state=complete", "1 of 1 rows")

    newest = (await cli.table("package", "list", "--type", "export"))[0]
    assert (newest["ID"], newest["TYPE"], newest["TITLE"]) == (job, "export", "Tasks")
    [zipped] = await cli.table("package", "list", "--type", "tasks")
    assert zipped["TITLE"] == f"Task {work[1].id}"
    assert await cli.table("package", "list", "--dead-letters") == []


async def test_modules_are_listed_and_a_mistake_is_named(url, work):
    cli = Commands(url, work[0].token)
    modules = {row["MODULE"]: row["FILTERS"] for row in await cli.table("export", "modules")}
    assert (set(modules), "taskId" in modules["task_items"]) == ({"tasks", "task_items"}, True)
    assert "filters.state: " in await cli.error("export", "run", "tasks", "state=asleep")
    assert "--format: choose" in await cli.error("export", "run", "tasks", "--format", "pdf")
    assert "cannot write" in await cli.error("export", "run", "tasks", "-o", "no/such.xlsx")
    assert "NAME=VALUE" in (await cli("export", "run", "tasks", "state", status=2)).stderr
    assert list(Path().iterdir()) == []


async def test_an_admin_previews_and_changes_the_names(url, stack):
    cli, naming = Commands(url, stack.admin_token), ("export", "naming")
    preview = await cli.fields(*naming, "text:Q3 report", "title", "--dry-run")
    assert preview["Example"] == "Q3 report_Tasks.xlsx"
    try:
        await cli(*naming, "--time-zone", "Asia/Shanghai")
        shown = await cli.fields(*naming)
    finally:
        await cli(*naming, "--time-zone", "")
    assert (shown["Parts"], shown["Time zone"]) == ("module time:YYYYMMDDHHMMSS", "Asia/Shanghai")
    assert "is not a part" in await cli.error(*naming, "date")
