"""Endings and output of the command that are easiest to bring about with a scripted server."""

import asyncio
import os
import pty
import signal
from datetime import UTC, datetime

import pytest

from datadownload import Unavailable, v1
from datadownload.arguments import latest_today
from datadownload.cli.coverage import grid
from tests.client.samples import FILES, in_turn, report_of, requests, script_download, zip_of
from tests.gateway.scripted import stored_file

GET = ("get", "ROME", "--from", "2026-09-10", "--to", "2026-09-10", "--kind", "power-flow")
HOSTILE = "[bold]a[/b] \x1b[31m\x9b\u202e\r\n站"
ESCAPED = r"[bold]a[/b] \x1b[31m\x9b\u202e\r\n站"


def waiting_task(message="The device is uploading."):
    task = v1.Task(id="t1", state=v1.TASK_STATE_RUNNING, done_count=1, total_count=9)
    task.time_left.seconds = 125
    task.waiting.reason, task.waiting.message = v1.WAIT_REASON_DEVICE_UPLOAD, message
    return task


@pytest.fixture
def output(tmp_path):
    return tmp_path / "my data.zip"


@pytest.mark.parametrize("state", [v1.TASK_STATE_ERROR, v1.TASK_STATE_CANCELLED])
async def test_a_stopped_task_gives_a_zip_only_if_it_has_files(
    backend, scripted_cli, output, state
):
    script_download(backend, state, error="the cause")
    assert "the cause" in await scripted_cli.error(*GET, "-o", output)
    assert not output.exists()

    script_download(backend, state, error="the cause", file_count=2, simulated=True)
    result = await scripted_cli(*GET, "-o", output, status=3)
    assert "the cause" in result.stdout
    assert "simulated" in result.stdout
    assert output.exists()


async def test_get_sends_the_sites_file_as_it_is_and_today_as_the_latest(backend, scripted_cli):
    script_download(backend)
    sites = b"\xef\xbb\xbfA\r\n\r\n B \r\n"
    days = {str(latest_today(datetime.now(UTC)))}
    await scripted_cli(*GET, "--to", "today", "--sites-file", "-", "--dry-run", stdin=sites)
    days.add(str(latest_today(datetime.now(UTC))))
    (sent,) = requests(backend, "CreateTask")
    assert (sent.sites_file, sent.up_to_today, sent.validate_only) == (sites, True, True)
    assert sent.end_date in days


async def test_get_refuses_before_it_makes_a_task(backend, scripted_cli, output):
    script_download(backend)
    assert "cannot write" in await scripted_cli.error(*GET, "-o", output / "absent.zip")
    assert "format" in await scripted_cli.error(*GET, "--format", "xlsx", "-o", output)
    assert "format" in await scripted_cli.error(*GET, "--format", "xlsx", "--dry-run")
    assert "not valid UTF-8" in await scripted_cli.error(*GET, "\udcff", "-o", output)
    assert "-o" in (await scripted_cli(*GET, status=2)).stderr
    assert not requests(backend, "CreateTask")


async def test_get_resumes_a_broken_download(backend, scripted_cli, output):
    script_download(backend)
    whole = stored_file(zip_of(FILES.items(), report_of()))
    backend.script["OpenPackage"] = in_turn(lambda r: [whole(r)[0], Unavailable("lost")], whole)
    assert "intact and complete" in (await scripted_cli(*GET, "-o", output)).stdout


async def test_piped_progress_is_sparse_and_says_why_it_waits(backend, scripted_cli):
    steps = [v1.Task(id="t1", state=v1.TASK_STATE_RUNNING, done_count=n) for n in range(200)]
    ended = v1.Task(id="t1", state=v1.TASK_STATE_COMPLETE)
    backend.script["WatchTask"] = [*steps, waiting_task(), ended]
    progress = (await scripted_cli("task", "watch", "t1")).stderr
    assert "1 of 9 items, about 2 min 5 s left. The device is uploading." in progress
    assert len(progress.splitlines()) < 10


async def test_progress_in_a_terminal_keeps_text_as_text(backend, scripted_cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setenv("TERM", "xterm")
    release = asyncio.Event()
    ended = v1.Task(id="t1", state=v1.TASK_STATE_COMPLETE)
    backend.script["WatchTask"] = [waiting_task(HOSTILE), release, ended]
    screen, terminal = pty.openpty()
    async with scripted_cli.process("task", "watch", "t1", stderr=terminal) as process:
        os.close(terminal)
        drawn = b""
        while ESCAPED.encode() not in drawn:
            drawn += await asyncio.to_thread(os.read, screen, 65536)
        release.set()
        await process.communicate()
    os.close(screen)
    assert process.returncode == 0


@pytest.mark.parametrize("option", ["--format json", "--merge parquet"])
async def test_ctrl_c_says_how_to_go_on_with_the_task(backend, scripted_cli, output, option):
    script_download(backend)
    backend.script["WatchTask"] = [waiting_task(), asyncio.Event()]
    async with scripted_cli.process(*GET, *option.split(), "-o", output) as process:
        await process.stderr.readuntil(b"uploading.\n")
        process.send_signal(signal.SIGINT)
        _, advice = await process.communicate()
    assert process.returncode == 130
    assert advice.decode().splitlines() == [
        f"To go on:  datadownload task download t1 -o '{output}' {option}",
        "To cancel: datadownload task cancel t1",
    ]


async def test_a_download_stopped_by_ctrl_c_goes_on_in_the_next_run(backend, scripted_cli, output):
    script_download(backend)
    whole = backend.script["OpenPackage"]
    backend.script["OpenPackage"] = in_turn(lambda r: [whole(r)[0], asyncio.Event()], whole)
    part = output.with_name(f"{output.name}.part")
    async with scripted_cli.process(*GET, "-o", output) as process:
        await process.stderr.readuntil(b"Downloading")
        process.send_signal(signal.SIGINT)
        _, advice = await process.communicate()
    assert advice.decode().endswith(f"To go on:  datadownload package download p1 -o '{output}'\n")
    left = part.stat().st_size if part.exists() else 0
    await scripted_cli("package", "download", "p1", "-o", output)
    assert backend.last.request.read.range.offset == left


async def test_tables_keep_ids_whole_and_text_inert(backend, scripted_cli):
    task = v1.Task(id="f" * 300, description=HOSTILE, simulated=True)
    backend.script["ListTasks"] = [v1.ListTasksResponse(tasks=[task])]
    backend.script["GetTask"] = [task]
    _, row = (await scripted_cli("task", "list")).stdout.splitlines()
    assert row.startswith(f"{task.id}  ")
    assert row.endswith(f"{ESCAPED} (simulated)")
    assert ESCAPED in (await scripted_cli("task", "show", "t")).stdout
    assert (await scripted_cli("task", "list", "--json")).stdout.isascii()
    assert (await scripted_cli.json("task", "list"))[0]["description"] == HOSTILE


async def test_an_empty_list_is_no_table_but_valid_json(backend, scripted_cli):
    assert not (await scripted_cli("package", "list")).stdout
    assert await scripted_cli.json("package", "list") == []


async def test_a_reader_that_has_had_enough_causes_no_error(backend, scripted_cli):
    backend.script["ListItems"] = [v1.ListItemsResponse(items=[v1.Item(key="k")])]
    reader, writer = os.pipe()
    os.close(reader)
    async with scripted_cli.process("task", "items", "t1", stdout=writer) as process:
        os.close(writer)
        assert await process.communicate() == (None, b"")


async def test_a_package_can_be_cancelled_and_retried(backend, scripted_cli):
    backend.script["CancelPackage"] = [v1.Package(state=v1.PACKAGE_STATE_CANCELLED)]
    backend.script["RetryPackage"] = [v1.Package(state=v1.PACKAGE_STATE_PENDING)]
    backend.script["WatchPackage"] = [v1.Package(state=v1.PACKAGE_STATE_FAILED, error="why")]
    assert await scripted_cli.line("package", "cancel", "p1") == "Package p1 is cancelled."
    assert await scripted_cli.line("package", "retry", "p1") == "Package p1 is pending."
    assert "why" in (await scripted_cli("package", "watch", "p1", status=1)).stdout


def test_the_grid_has_a_column_for_each_day_and_wraps_in_bands():
    dates = [f"2026-08-{day}" for day in (30, 31)] + [f"2026-09-{day:02}" for day in range(1, 31)]
    days = [v1.ITEM_STATE_SUCCESS] * 30 + [v1.ITEM_STATE_SKIPPED, v1.ITEM_STATE_FAILED]
    lost = v1.SiteCoverage(site="站", days=[0] * 32, undated=v1.ITEM_STATE_FAILED, reason="unknown")
    block = v1.TaskCoverage(dates=dates, sites=[v1.SiteCoverage(site="ROME", days=days), lost])
    assert grid(block, width=37) == [
        "        2026-09",
        "      3300000000011111111112222222222",
        "      0112345678901234567890123456789",
        "ROME  ##############################.",
        "站",
        "",
        "      2026-09",
        "      3",
        "      0",
        "ROME  X",
        "站",
        "",
        "站    X unknown",
    ]
