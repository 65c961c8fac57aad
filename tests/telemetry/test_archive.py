import asyncio
import hashlib
import random
import signal
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from prometheus_client import REGISTRY

from datadownload import DataLoss, FailedPrecondition
from datadownload_services.telemetry import archive_files
from datadownload_services.telemetry.store import manifest
from datadownload_services.telemetry.store.exclusive import exclusively
from tests.local.harness import SERVER, clean_environment
from tests.support.broker import new_device
from tests.support.waiting import eventually
from tests.telemetry.dying_archive import STEPS
from tests.telemetry.history import History, archive, at, every

ROLES = ["account", "telemetry", "gateway"]


@pytest.fixture(scope="module")
async def shared(new_telemetry):
    async with new_telemetry(roles=ROLES, telemetry={"max_download_bytes": 20_000_000}) as running:
        yield running


@pytest.fixture
async def stack(shared, logged_errors):
    yield shared
    shared.clock.reset()
    await shared.postgres.execute("TRUNCATE data_download_raw_message")


@pytest.fixture
async def history(stack):
    return await History(stack, new_device()).add(every(20, days=5))


def files_of(history, pattern="*/*"):
    return sorted((history.stack.archive_dir / history.device).glob(pattern))


async def test_each_old_day_becomes_a_file_of_its_payloads_and_leaves_the_database(history):
    tally = await archive(history.stack)

    device, [first, *_] = history.device, files_of(history, "*/*.txt")
    assert (tally.files, tally.messages, await history.in_database()) == (3, 216, 144)
    assert first.parts[-2:] == (
        "2025-03-10",
        f"device_{device}_20250310T000000Z_20250310T234000Z.txt",
    )
    assert first.read_bytes() == history.between(at(), at(days=1))
    row = await history.stack.postgres.fetchrow(
        "SELECT * FROM data_download_archive_file WHERE device_id = $1 ORDER BY first_at", device
    )
    assert (row["size"], row["sha256"], row["message_count"]) == (
        first.stat().st_size,
        hashlib.sha256(first.read_bytes()).digest(),
        72,
    )
    assert (await archive(history.stack)).files == 0


async def test_any_range_is_exact_across_archive_and_database(history):
    await archive(history.stack)
    chance, tick = random.Random(7), timedelta(microseconds=1)
    on_messages = [at(minutes=20 * chance.randrange(360)) for _ in range(24)]
    moments = [moment + tick * chance.choice((-1, 0, 1)) for moment in on_messages]

    assert await history.raw() == history.between()
    for start, end in (sorted(pair) for pair in zip(moments[::2], moments[1::2], strict=True)):
        assert await history.raw(start, end) == history.between(start, end)
    assert await history.raw(at(minutes=1), at(minutes=2)) == await history.raw(at(days=9)) == b""


async def test_a_download_resumes_at_any_byte_and_is_bounded(stack):
    history = await History(stack, new_device()).add(every(240, days=5), size=700_000)
    await archive(stack)
    start, whole = at(hours=13), history.between(at(hours=13))

    for first, last in ((0, 0), (2**20 - 1, 2**20), (1_500_000, len(whole) - 5)):
        reply = await history.get(start, range=f"bytes={first}-{last}")
        assert (reply.status_code, reply.content) == (206, whole[first : last + 1])
    assert reply.headers["etag"].strip('"') == hashlib.sha256(whole).hexdigest()
    assert "end: is before" in (await history.get(start, at())).text
    await history.add(every(40, days=1, first_day=5), size=900_000)
    assert "a download at most 20,000,000" in (await history.get()).text


async def test_a_range_is_exact_at_every_moment_of_archiving(history, monkeypatch):
    start, end, reads = at(hours=13), at(days=4, hours=1), []

    def then_read(step):
        async def stepped(*arguments):
            result = await step(*arguments)
            reads.append(await history.raw(start, end))
            return result

        return stepped

    for name in ("has_path", "add", "purge", "first_arrival"):
        monkeypatch.setattr(manifest, name, then_read(getattr(manifest, name)))
    await archive(history.stack)

    assert reads == [history.between(start, end)] * 12


async def test_a_day_that_is_archived_during_a_read_is_neither_lost_nor_doubled(
    history, monkeypatch
):
    files_of_then = manifest.files_of

    async def overtaken(*arguments):
        files = await files_of_then(*arguments)
        assert (await archive(history.stack)).files == 3
        return files

    monkeypatch.setattr(manifest, "files_of", overtaken)

    assert await history.raw(at(hours=13)) == history.between(at(hours=13))


async def run_job(stack, *command):
    variables = {
        "DATADOWNLOAD_POSTGRES_URL": stack.settings.postgres_url.get_secret_value(),
        "DATADOWNLOAD_TELEMETRY__ARCHIVE_DIR": str(stack.archive_dir),
    }
    process = await asyncio.create_subprocess_exec(
        *command,
        env=clean_environment(**variables),
        cwd=Path(__file__).parents[2],
        stdout=asyncio.subprocess.PIPE,
    )
    return (await process.communicate())[0].decode(), process.returncode


@pytest.mark.large
async def test_the_job_may_be_killed_at_each_step_and_run_again(stack):
    history = await History(stack, new_device()).add(every(60, days=10))
    recent = stack.clock() - timedelta(days=89)
    await history.add([recent])
    start, end = at(hours=13), recent + timedelta(seconds=1)

    for step in STEPS:
        ending = await run_job(stack, sys.executable, "-m", "tests.telemetry.dying_archive", step)
        assert ending == ("", -signal.SIGKILL), step
        assert await history.raw(start, end) == history.between(start, end), step

    assert await run_job(stack, *SERVER, "archive") == ("Files: 2. Messages: 48.\n", 0)
    assert await history.raw(start, end) == history.between(start, end)
    assert (len(files_of(history)), await history.in_database()) == (20, 1)


@pytest.mark.parametrize(
    ("pattern", "harm"),
    [
        ("*.txt", lambda data: data[:-1] + bytes([data[-1] ^ 1])),
        ("*.txt", lambda data: data[:-1]),
        ("*.txt", lambda data: data + b"\n"),
        ("*.txt", None),
        ("*.csv", lambda data: data.replace(b"T13:", b"T14:")),
        ("*.csv", None),
    ],
    ids=["a bit", "cut", "longer", "missing", "index", "missing index"],
)
async def test_a_damaged_file_gives_an_error_and_no_bytes(history, pattern, harm):
    await archive(history.stack)
    [file] = files_of(history, f"2025-03-11/{pattern}")
    file.write_bytes(harm(file.read_bytes())) if harm else file.unlink()

    reply = await history.get(at(), at(days=1, hours=2))

    assert (reply.status_code, reply.json()["error"]["status"]) == (500, "DATA_LOSS")
    assert "the archive of 2025-03-11" in reply.text
    assert str(history.stack.archive_dir) not in reply.text
    assert await history.raw(at(days=2)) == history.between(at(days=2))


async def test_a_file_that_does_not_read_back_purges_nothing(history, monkeypatch, logged_errors):
    put_in_place = archive_files.Draft.put_in_place

    def onto_a_bad_disk(draft, file):
        put_in_place(draft, file)
        if "2025-03-11" in file.path:
            (history.stack.archive_dir / file.path).write_bytes(bytes(file.size))

    monkeypatch.setattr(archive_files.Draft, "put_in_place", onto_a_bad_disk)
    tally = await archive(history.stack)

    assert (tally.files, tally.failed, logged_errors.pop()["day"]) == (2, 1, "2025-03-11")
    assert await history.raw() == history.between()
    monkeypatch.undo()
    assert (await archive(history.stack)).files == 1
    assert await history.raw() == history.between()


async def test_a_day_that_is_not_yet_parsed_waits_and_keeps_its_place(stack):
    history = await History(stack, new_device()).add(every(600, days=1))
    await history.add([at(days=1)], parsed=False)
    await history.add(every(600, days=1, first_day=2))

    tally = await archive(stack)

    assert (tally.files, tally.waiting) == (2, 1)
    assert await history.raw() == history.between()


@pytest.mark.parametrize("device", ["..", "../../x", "a\\b:c", "é" * 200, "CON."])
async def test_a_device_id_never_escapes_the_folder(stack, device):
    history = await History(stack, device).add(every(600, days=1))
    before = set(stack.archive_dir.parent.iterdir())

    await archive(stack)

    [path] = await stack.postgres.fetchrow(
        "SELECT path FROM data_download_archive_file WHERE device_id = $1", device
    )
    assert (stack.archive_dir / path).resolve().parents[2] == stack.archive_dir.resolve()
    assert set(stack.archive_dir.parent.iterdir()) == before
    assert await history.raw() == history.between()


async def test_ids_that_differ_only_in_case_share_no_file(stack):
    for number, device in enumerate(("rover", "ROVER")):
        await History(stack, device).add([at(microseconds=number)])

    await archive(stack)

    names = [path.name.lower() for path in stack.archive_dir.glob("[rR]*/*/*.txt")]
    assert len(set(names)) == 2


async def test_nothing_is_archived_into_an_empty_mount_point(history, tmp_path):
    stack, folder = history.stack, history.stack.archive_dir
    await archive(stack)
    later = await History(stack, new_device()).add(every(20, days=1))

    folder.rename(tmp_path / "share")
    folder.mkdir()
    with pytest.raises(DataLoss, match="is it mounted"):
        await archive(stack)
    (tmp_path / "share").replace(folder)

    assert await later.in_database() == 72


async def test_one_job_runs_at_a_time(stack):
    async with exclusively(stack.settings.postgres_url.get_secret_value(), "archive", 60):
        with pytest.raises(FailedPrecondition, match="another archive job"):
            await archive(stack)


async def test_the_worker_runs_the_job_at_its_hour(history):
    def runs():
        return REGISTRY.get_sample_value("datadownload_archive_runs_total", {"ending": "done"})

    stack = history.stack
    stack.clock.set(at(days=93, hours=2, minutes=59).isoformat())
    async with stack.replica(["archive-worker"]):
        before = runs()
        assert await history.in_database() == 360
        stack.clock.advance(minutes=2)
        await eventually(runs, equals=before + 1)

    assert await history.in_database() == 144
