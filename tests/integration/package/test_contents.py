"""What a ZIP holds, and under which names."""

import json
import re
import shutil
import subprocess
import zipfile

import pytest

from datadownload import InvalidArgument, NotFound, v1
from tests.integration.package.zips import (
    DAY,
    DAYS,
    EMS_LOG,
    LAST_DAY,
    NEXT_DAY,
    ended_package,
    ended_task,
    put_log,
    saved,
    sha256,
    zip_of,
)
from tests.support.content import Recording
from tests.support.waiting import collect


async def test_a_package_of_one_task_holds_its_tree_and_describes_its_file(user, site):
    task = await ended_task(user, site, end=LAST_DAY)
    package = await ended_package(user, task)
    result = await saved(user, package)
    assert list(result.files) == [f"{site.serial}/PowerFlow/{day}.html" for day in DAYS]
    assert re.fullmatch(rf"DataDownload_{task.id}_\d{{8}}T\d{{6}}Z\.zip", package.file_name)
    assert (package.done_count, package.total_count) == (3, 3)
    assert (package.size, package.sha256) == (len(result.data), sha256(result.data))


async def test_several_tasks_get_a_folder_each(user, site):
    first, second = await ended_task(user, site), await ended_task(user, site, end=NEXT_DAY)
    package = await ended_package(user, first, second, first)
    result = await saved(user, package)
    assert set(result.files) == {
        f"{task.id}/{site.serial}/PowerFlow/{day}.html"
        for task, day in ((first, DAY), (second, DAY), (second, NEXT_DAY))
    }
    assert re.fullmatch(r"DataDownload_Multiple_\d{8}T\d{6}Z\.zip", package.file_name)
    assert sorted(result.listed("tasks", "id")) == sorted([(first.id,), (second.id,)])


async def test_tasks_of_other_users_are_skipped_silently(stack, user, site):
    mine, theirs = await ended_task(user, site), await ended_task(await stack.user(), site)
    assert (await zip_of(user, theirs, mine)).listed("tasks", "id") == [(mine.id,)]
    with pytest.raises(NotFound):
        await user.packages.create(theirs.id)


async def test_a_selection_holds_the_chosen_files_and_folders_once(user, site):
    task = await ended_task(user, site, kinds=["power-flow", "event-alarm"], end=NEXT_DAY)
    paths = [file.logical_path for file in await collect(user.tasks.documents(task.id))]
    folder = f"{site.serial}/PowerFlow/"
    result = await zip_of(user, task, paths=[folder, paths[-1], paths[0]])
    assert list(result.files) == [paths[0], f"{folder}{DAY}.html", f"{folder}{NEXT_DAY}.html"]
    assert result.report["complete"]


@pytest.mark.parametrize("kinds", ["power-flow", EMS_LOG, "fault-record:0"])
async def test_a_choice_of_one_file_is_downloaded_directly(stack, user, site, kinds):
    task = await ended_task(user, site, kinds=kinds)
    file = (await collect(user.tasks.documents(task.id)))[0]
    direct = await user.packages.create(task.id, paths=file.logical_path, format="csv")
    assert not direct.id
    assert not await collect(user.packages.list())
    reply = await stack.http(user.token).get(direct.direct_url)
    packed = await zip_of(user, task, format="csv")
    assert packed.listed("files", "originalName", "sha256")[0] == (
        direct.file_name,
        sha256(reply.content),
    )


async def test_a_folder_of_one_file_is_downloaded_directly_despite_gaps_elsewhere(
    user, site, upstream
):
    task = await ended_task(user, site, *(upstream.new_serial("A") for _ in range(3)))
    assert (await user.packages.create(task.id, paths=site.serial)).direct_url


async def test_a_folder_of_one_file_and_a_failure_gives_a_zip_that_says_so(user, site, upstream):
    site.fail(400, date=NEXT_DAY)
    listed_earlier = [upstream.new_serial("A") for _ in range(3)]
    task = await ended_task(user, site, *listed_earlier, end=NEXT_DAY)
    package = await user.packages.create(task.id, paths=site.serial)
    assert not package.direct_url
    assert (await saved(user, package)).listed("failures", "site", "date") == [
        (site.serial, NEXT_DAY)
    ]


async def test_a_path_that_the_task_lacks_is_refused(user, site):
    task = await ended_task(user, site)
    with pytest.raises(NotFound, match="Nothing"):
        await user.packages.create(task.id, paths=f"{site.serial}/Nothing")


@pytest.mark.parametrize(
    ("field", "request_"),
    [
        ("taskIds", {"task_ids": []}),
        ("taskIds", {"task_ids": [str(n) for n in range(1001)]}),
        ("format", {"task_ids": "a", "format": "pdf"}),
        ("paths", {"task_ids": ["a", "b"], "paths": "x"}),
        ("paths", {"task_ids": "a", "paths": "/"}),
        ("paths", {"task_ids": "a", "paths": [str(n) for n in range(10_001)]}),
    ],
)
async def test_a_bad_request_is_refused_naming_the_field(stack, logged_errors, field, request_):
    with pytest.raises(InvalidArgument, match=field):
        await stack.admin.packages.create(**request_)


async def test_a_kind_without_the_chosen_format_uses_its_default(user, site):
    task = await ended_task(user, site, kinds=["power-flow", "mqtt-log:203", EMS_LOG])

    async def endings(format_name):
        return [p.partition(".")[2] for p in (await zip_of(user, task, format=format_name)).files]

    assert await endings("json") == ["tar.gz", "json", "json"]
    assert await endings("html") == await endings("") == ["tar.gz", "xlsx", "html"]


async def test_what_is_compressed_already_is_stored(user, site):
    task = await ended_task(user, site, kinds=["power-flow", "mqtt-log:203", EMS_LOG])
    result = await zip_of(user, task)
    assert [result.info(path).compress_type for path in result.files] == [
        zipfile.ZIP_STORED,
        zipfile.ZIP_STORED,
        zipfile.ZIP_DEFLATED,
    ]


async def test_awkward_names_become_legal_and_the_report_keeps_the_originals(user, upstream):
    site = upstream.add_site(serial=upstream.new_serial("站点/%2F"), devices=(0,))
    names = ["run 08:15.log", "AUX.txt", "../x", "日报.csv", "Barn.csv", "barn.csv", "Barn.csv"]
    recordings = [Recording(1, n, name, b"file %d" % n) for n, name in enumerate(names)]
    site.put("fault-record", DAY, recordings, device=site.device(0))
    result = await zip_of(user, await ended_task(user, site, kinds="fault-record:0"))

    listed = result.listed("files", "path", "originalName", "site")
    assert sorted((name, result.files[path]) for path, name, _ in listed) == sorted(
        (recording.name, recording.data) for recording in recordings
    )
    assert len({path.casefold() for path in result.files}) == len(names)
    for path, _, serial in listed:
        top, _, _, day, name = path.split("/")
        assert (top, day, serial) == (site.serial.replace("/", "_"), DAY, site.serial)
        assert not re.search(r'[<>:"\\|?*]|^AUX\.|^\.+$', name)
        assert result.info(path).flag_bits & 0x800


async def test_serials_that_differ_in_case_or_climb_out_stay_apart_and_inside(user, upstream):
    serial = upstream.new_serial("Barn")
    serials = [serial, serial.lower(), f"../{serial}", "DataDownloadReport.json"]
    task = await ended_task(user, *(upstream.add_site(serial=each) for each in serials))
    result = await zip_of(user, task, format="json")
    folders = {path.split("/")[0].casefold() for path in result.files}
    assert len(folders - {"..", "datadownloadreport.json"}) == len(serials)
    for path, listed_site in result.listed("files", "path", "site"):
        assert json.loads(result.files[path])["document"]["site"] == listed_site


@pytest.mark.parametrize("command", ["unzip -tq out.zip && unzip -Z1 out.zip", "jar t < out.zip"])
async def test_other_tools_read_a_zip_with_a_stored_archive(user, site, tmp_path, command):
    if not shutil.which(tool := command.split()[0]):
        pytest.skip(f"{tool} is not installed")
    put_log(site, NEXT_DAY, b"PK\7\x08" * 100)
    task = await ended_task(user, site, kinds=["power-flow", EMS_LOG], end=NEXT_DAY)
    result = await zip_of(user, task)
    (tmp_path / "out.zip").write_bytes(result.data)
    assert listing(command, tmp_path)[-5:] == [*result.files, "DataDownloadReport.json"]


def listing(command, folder):
    return subprocess.check_output(command, shell=True, cwd=folder, text=True).splitlines()


async def test_more_files_than_one_page_are_all_packed(user, upstream):
    sites = [upstream.add_site(empty=True) for _ in range(2)]
    recordings = [Recording(1, n, f"{n}.dat", b"%d" % n) for n in range(7)]
    for site in sites:
        site.put("fault-record", DAY, recordings, device=site.device(0))
    task = await ended_task(user, *sites, kinds="fault-record:0", end=LAST_DAY)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("datadownload_services.package.zips.contents.PAGE_SIZE", 3)
        result = await zip_of(user, task)
    assert task.state == v1.TASK_STATE_COMPLETE
    assert list(result.files.values()) == [file.data for file in recordings] * 2
    assert len(result.report["empty"]) == 4
