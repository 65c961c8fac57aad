"""A task's tree, and reading through a task."""

import pytest

from datadownload import v1
from datadownload.errors import InvalidArgument, NotFound, PermissionDenied
from datadownload_services.task.store.bindings import Bindings
from tests.integration.task.checks import DAY, day, pages, paths, read, refused, run
from tests.support.content import File, Recording, tar_gz
from tests.support.waiting import collect

KINDS = [
    "power-flow",
    "mqtt-log:203",
    "event-alarm",
    "update-log",
    "alarm-snapshot",
    "ems-log:EmsRunLog",
    "fault-record:0",
]
MEDIA_TYPES = {
    "page.html": "text/html",
    "table.csv": "text/csv",
    "old.xls": "application/vnd.ms-excel",
    "new.xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "run.log": "text/plain",
    "note.txt": "text/plain",
    "data.json": "application/json",
    "core.bin": "application/octet-stream",
}


@pytest.fixture(scope="module")
async def owned(stack, upstream):
    """A user, their task of every kind for one day, its site, and its files by kind."""
    user, site = await stack.user(), upstream.add_site(minutes_per_point=240)
    logs = tar_gz({f"./log/{name}": name.encode() for name in MEDIA_TYPES})
    site.put("ems-log", DAY, File("run.tar.gz", logs), sub_type="EmsRunLog")
    recording = Recording(1, 1, "wave.tar.gz", tar_gz({"wave.dat": b"wave"}))
    site.put("fault-record", DAY, [recording], device=site.device(0))
    task = await run(user, site, KINDS)
    return user, task, site, {file.kind: file async for file in user.tasks.documents(task.id)}


@pytest.fixture(scope="module")
async def siblings(stack, upstream):
    """A user, a task, and serials that sort on both sides of "/". Day 2 of each is empty."""
    user, stem = await stack.user(), upstream.new_serial()
    serials = [stem + suffix for suffix in ("", "-1", "/1", "0", "站")]
    for serial in serials:
        site = upstream.add_site(serial=serial, empty=True)
        for number in (1, 3):
            site.put("alarm-snapshot", day(number), File("a.csv", serial.encode()))
    return user, await run(user, serials, "alarm-snapshot", last=3), serials


def file_url(task, file, route="file"):
    return f"/api/dataDownload/tasks/{task.id}/documents/{file.document_id}/{route}"


async def test_every_kind_has_its_place_in_the_tree_and_can_be_downloaded(owned):
    user, task, site, files = owned

    assert [path.removeprefix(site.serial) for path in await paths(user, task)] == [
        f"/AlarmSnapshot/{DAY}/readings.csv",
        f"/EmsLog/EmsRunLog/{DAY}/run.tar.gz",
        f"/EventAlarm/{DAY}.xlsx",
        f"/FaultRecord/{site.device(0)}/{DAY}/wave.tar.gz",
        f"/MqttLog/203/{DAY}.xlsx",
        f"/PowerFlow/{DAY}.html",
        "/UpdateLog/update-log.xlsx",
    ]
    beginnings = {"csv": b"date,", "gz": b"\x1f\x8b", "xlsx": b"PK", "html": b"<!"}
    for file in files.values():
        beginning = beginnings[file.logical_path.rpartition(".")[2]]
        assert (await read(user, task, file)).startswith(beginning)
    await refused(InvalidArgument, read(user, task, files["power-flow"], format="xlsx"), "format")


async def test_the_tree_shows_one_folder_at_a_time_without_empty_days(siblings):
    user, task, serials = siblings

    roots = await collect(user.tasks.folder(task.id))

    assert sorted(node.name for node in roots) == serials
    for root in roots:
        [kind] = await collect(user.tasks.folder(task.id, root.path))
        dates = await collect(user.tasks.folder(task.id, kind.path))
        assert [node.name for node in dates] == [day(1), day(3)]
        assert not any(node.HasField("document") for node in (root, kind, *dates))
        [file] = await collect(user.tasks.folder(task.id, dates[0].path))
        assert await read(user, task, file.document) == root.name.encode()
    for path in (serials[0][:-1], f"{kind.path}/{day(2)}", file.path):
        await refused(NotFound, user.tasks.folder(task.id, path), "no folder")


async def test_a_folder_reads_one_record_for_each_subfolder(siblings, monkeypatch):
    user, task, serials = siblings
    find, records = Bindings.under, []

    async def counting(*arguments, **options):
        found = await find(*arguments, **options)
        records.extend(found)
        return found

    monkeypatch.setattr(Bindings, "under", counting)

    assert len(await collect(user.tasks.folder(task.id))) == len(records) == len(serials)


async def test_folders_and_files_come_in_pages(stack, siblings):
    user, task, _ = siblings
    http = stack.http(user.token)

    for route, field, count in (("tree", "nodes", 5), ("documents", "documents", 10)):
        [whole] = await pages(http, f"tasks/{task.id}/{route}", field)
        found = await pages(http, f"tasks/{task.id}/{route}", field, pageSize=2)
        assert found == [whole[start : start + 2] for start in range(0, count, 2)]


async def test_a_file_or_a_member_is_served_for_a_preview_with_its_type(stack, owned):
    user, task, _, files = owned
    http, logs = stack.http(user.token), files["ems-log"]

    members = await collect(user.tasks.archive_members(task.id, logs))

    assert [member.path for member in members] == [f"log/{name}" for name in MEDIA_TYPES]
    for name, media_type in MEDIA_TYPES.items():
        query = {"path": f"log/{name}", "inline": True}
        reply = await http.get(file_url(task, logs, "archive/file"), params=query)
        assert (reply.headers["content-type"].partition(";")[0], reply.text) == (media_type, name)
    chart = await http.get(file_url(task, files["power-flow"]), params={"inline": True})
    assert chart.headers["content-type"].startswith("text/html")
    assert chart.headers["content-disposition"].startswith("inline")


async def test_a_member_of_a_recording_can_be_downloaded_alone(owned, tmp_path):
    user, task, _, files = owned
    recording, output = files["fault-record"], tmp_path / "member"

    await user.tasks.save_archive_member(task.id, recording, "wave.dat", output=output)

    assert output.read_bytes() == b"wave"
    missing = user.tasks.save_archive_member(task.id, recording, "other.dat", output=output)
    await refused(NotFound, missing, "other.dat")


async def test_knowing_an_id_gives_nothing_without_a_task_that_binds_it(
    stack, owned, bob, tmp_path
):
    _, task, site, files = owned
    own = await run(bob, site, "alarm-snapshot")
    [bound] = await collect(bob.tasks.documents(own.id))
    crossed = v1.TaskDocument(
        document_id=bound.document_id, entry_id=files["fault-record"].entry_id
    )

    for through in (task, own):
        for file in (files["ems-log"], files["fault-record"], crossed):
            await refused(NotFound, read(bob, through, file))
            await refused(NotFound, bob.tasks.archive_members(through.id, file))
            member = bob.tasks.save_archive_member(
                through.id, file, "wave.dat", output=tmp_path / "member"
            )
            await refused(NotFound, member)
    await refused(NotFound, read(bob, task, bound))
    await refused(PermissionDenied, bob.documents.get(bound.document_id))
    assert await read(stack.admin, task, bound) == await read(bob, own, bound)


async def test_a_task_is_not_found_by_anyone_but_its_owner_and_admins(stack, owned, bob):
    user, task, _, _ = owned

    for call in ("get", "watch", "items", "documents", "folder", "coverage", "cancel", "retry"):
        await refused(NotFound, getattr(bob.tasks, call)(task.id), "there is no task")
    await refused(NotFound, bob.tasks.delete(task.id), "there is no task")
    await refused(NotFound, bob.tasks.file_attempts(task.id, "any"), "there is no task")

    assert await bob.tasks.batch_get(task.id) == []
    assert await stack.admin.tasks.get(task.id) == await user.tasks.get(task.id) == task
