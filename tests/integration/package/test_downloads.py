"""File routes over HTTP: ranges, names and links."""

from urllib.parse import quote

import pytest

from datadownload_services.runtime.objects.s3 import CHUNK_SIZE
from tests.integration.package.zips import (
    API,
    DAY,
    EMS_LOG,
    ended_package,
    ended_task,
    objects_of,
    put_log,
    saved,
    sha256,
)
from tests.support.waiting import collect, eventually


@pytest.fixture
async def package(user, site):
    put_log(site, DAY, bytes(range(256)) * (CHUNK_SIZE // 100))
    return await ended_package(user, await ended_task(user, site, kinds=EMS_LOG))


def route(package):
    return f"{API}/packages/{package.id}/file"


async def file_route(user, task):
    [file] = await collect(user.tasks.documents(task.id))
    return f"{API}/tasks/{task.id}/documents/{file.document_id}/file"


async def test_a_zip_is_served_with_its_hash_name_and_ranges(stack, user, package):
    http, size = stack.http(user.token), package.size
    whole, head = await http.get(route(package)), await http.head(route(package))
    for reply in (whole, head):
        assert reply.headers["etag"] == f'"{sha256(whole.content)}"'
        assert reply.headers["content-length"] == str(size)
        assert reply.headers["content-type"] == "application/zip"
        assert f'filename="{package.file_name}"' in reply.headers["content-disposition"]

    ranges = {"5-9": (5, 9), "1000-": (1000, size - 1), "-22": (size - 22, size - 1)}
    for asked, (first, last) in ranges.items():
        headers = {"range": f"bytes={asked}", "if-range": whole.headers["etag"]}
        part = await http.get(route(package), headers=headers)
        assert (part.status_code, part.content) == (206, whole.content[first : last + 1])
        assert part.headers["content-range"] == f"bytes {first}-{last}/{size}"
    past = await http.get(route(package), headers={"range": f"bytes={size}-"})
    assert (past.status_code, past.headers["content-range"]) == (416, f"bytes */{size}")
    stale = await http.get(route(package), headers={"range": "bytes=5-", "if-range": '"other"'})
    assert (stale.status_code, stale.content) == (200, whole.content)


@pytest.mark.parametrize("kinds", ["power-flow", EMS_LOG])
async def test_a_range_of_an_older_generation_gives_the_whole_new_file(stack, user, site, kinds):
    http, today = stack.http(user.token), stack.clock().date()
    url = await file_route(user, await ended_task(user, site, kinds=kinds, start=today))
    old = await http.get(url)
    site.revise()
    await ended_task(user, site, kinds=kinds, start=today)
    new = await http.get(url, headers={"range": "bytes=50-", "if-range": old.headers["etag"]})
    assert new.status_code == 200
    assert new.headers["etag"] == f'"{sha256(new.content)}"' != old.headers["etag"]


async def test_a_name_beyond_ascii_has_a_fallback_and_its_exact_form(stack, user, site):
    name = '三月 "A".log'
    put_log(site, DAY, b"data", name)
    url = await file_route(user, await ended_task(user, site, kinds=EMS_LOG))
    header = (await stack.http(user.token).get(url)).headers["content-disposition"]
    kind, fallback, exact = header.split("; ")
    assert header.isascii()
    assert (kind, exact) == ("attachment", f"filename*=UTF-8''{quote(name)}")
    assert (fallback.count('"'), fallback[-5:]) == (2, '.log"')


async def test_a_download_goes_on_from_a_part_file(stack, user, package, tmp_path):
    whole = (await saved(user, package)).data
    (tmp_path / "out.zip.part").write_bytes(whole[:1000])
    await user.packages.save(package, output=tmp_path / "out.zip")
    assert (tmp_path / "out.zip").read_bytes() == whole

    async def details():
        return [entry.detail async for entry in stack.admin.audit.list(target=package.id)]

    await eventually(lambda: contains(details, f"{package.file_name} from byte 1000"))


async def contains(values, wanted):
    return wanted in await values()


async def test_a_signed_link_opens_one_file_while_its_user_may(stack, user, package):
    other = await user.packages.wait((await user.packages.create(package.task_ids)).id)
    link, nobody = await user.packages.link(package.id), stack.http()
    assert sha256((await nobody.get(link.url)).content) == package.sha256
    assert (await nobody.get(link.url, headers={"range": "bytes=0-1"})).content == b"PK"
    assert (await nobody.get(link.url.replace(package.id, other.id))).status_code == 401
    await stack.admin.users.update(user.name, disabled=True)
    assert (await nobody.get(link.url)).status_code == 401


async def test_a_presigned_link_reads_straight_from_the_store(stack, user, package):
    async with stack.replica(["package"], packages={"presigned_links": True}) as replica:
        link = await replica.client(user.token).packages.link(package.id)
    assert link.url.startswith(str(stack.settings.s3.url))
    reply = await stack.http().get(link.url)
    assert sha256(reply.content) == package.sha256
    assert package.file_name in reply.headers["content-disposition"]
    downloads = {"target": package.id, "action": "package.download"}
    [entry] = await eventually(lambda: collect(stack.admin.audit.list(**downloads)))
    assert entry.user == user.name


async def test_a_zip_lost_from_the_store_gives_a_clear_error(stack, user, package):
    await stack.objects.remove(*await objects_of(stack, package))
    error = (await stack.http(user.token).get(route(package))).json()["error"]
    assert (error["status"], "missing" in error["message"]) == ("DATA_LOSS", True)
