import gzip
import io
import random
import tarfile

import pytest

from datadownload import v1
from datadownload.errors import DataLoss, FailedPrecondition, NotFound
from tests.support.content import File, Recording, tar_gz
from tests.support.core import DAY, whole


async def store(core, upstream, data, name="log.tar.gz"):
    site = upstream.add_site()
    unit = core.unit(site, "ems-log")
    site.put("ems-log", DAY, File(name, data), sub_type=unit.sub_type)
    return await core.fetch(unit)


async def listing(core, document, **fields):
    request = v1.ListArchiveEntriesRequest(document_id=document.id, **fields)
    return await core.documents.list_archive_entries(request)


async def member(core, document, path, **fields):
    request = v1.OpenArchiveEntryRequest(document_id=document.id, path=path, **fields)
    return (await whole(core.documents.open_archive_entry(request)))[1]


def paths(listed):
    return [entry.path for entry in listed.entries]


def archive_of(header, data=b"", **options):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT, **options) as archive:
        header.size = len(data)
        archive.addfile(header, io.BytesIO(data))
    return gzip.compress(packed.getvalue())


async def test_a_member_is_found_without_its_leading_dot(core, upstream):
    document = await store(core, upstream, tar_gz({"./log/a.txt": b"first", "./log/none": b""}))

    assert paths(await listing(core, document)) == ["log/a.txt", "log/none"]
    assert await member(core, document, "log/a.txt") == b"first"
    assert await member(core, document, "log/none") == b""
    with pytest.raises(NotFound) as refusal:
        await member(core, document, "log/b.txt")
    assert refusal.value.reason == "NO_SUCH_MEMBER"


async def test_a_listing_comes_in_pages(core, upstream):
    document = await store(core, upstream, tar_gz(dict.fromkeys("abc", b"")))

    first = await listing(core, document, page_size=2)
    last = await listing(core, document, page_size=2, page_token=first.next_page_token)

    assert (paths(first), paths(last), last.next_page_token) == (["a", "b"], ["c"], "")


async def test_a_member_larger_than_a_chunk_is_sent_whole_or_in_a_range(core, upstream):
    data = random.Random(1).randbytes(3_500_000)
    document = await store(core, upstream, tar_gz({"small": b"x", "big": data, "last": data[:9]}))
    part = v1.ReadOptions(range=v1.ByteRange(offset=1_000_000, length=1_200_000))

    assert await member(core, document, "big") == data
    assert await member(core, document, "big", read=part) == data[1_000_000:2_200_000]


async def test_a_name_in_gbk_can_be_downloaded_and_reads_right_with_the_setting(new_core, upstream):
    data = archive_of(tarfile.TarInfo("电池.log"), b"cells", encoding="gbk")
    async with new_core() as core:
        document = await store(core, upstream, data)
        [escaped] = paths(await listing(core, document))
        assert await member(core, document, escaped) == b"cells"

        await core.stack.stop()
        await core.stack.start(documents={"archive_name_encoding": "gbk"})

        assert paths(await listing(core, document)) == ["电池.log"]
        assert await member(core, document, "电池.log") == b"cells"


async def test_a_dangling_link_is_listed_and_never_followed(core, upstream):
    link = tarfile.TarInfo("latest")
    link.type, link.linkname = tarfile.SYMTYPE, "../nowhere"
    document = await store(core, upstream, archive_of(link))

    [entry] = (await listing(core, document)).entries

    assert (entry.type, entry.link_target) == (v1.ARCHIVE_ENTRY_TYPE_LINK, "../nowhere")
    with pytest.raises(FailedPrecondition) as refusal:
        await member(core, document, "latest")
    assert refusal.value.reason == "NOT_A_FILE"


async def test_members_before_a_cut_are_readable_and_the_damage_is_reported(core, upstream):
    members = {"one": b"1", "two": b"2", "three": random.Random(3).randbytes(200_000)}
    document = await store(core, upstream, tar_gz(members)[:100_000])

    listed = await listing(core, document)

    assert paths(listed)[:2] == ["one", "two"]
    assert listed.damage
    assert [await member(core, document, path) for path in ("one", "two")] == [b"1", b"2"]
    with pytest.raises(DataLoss):
        await member(core, document, "three")


async def test_what_is_not_an_archive_is_said_to_be_so(core, upstream):
    plain = await store(core, upstream, b"just text", "log.txt")
    rows = await core.fetch(core.unit(upstream.add_site()))

    for document in (plain, rows):
        with pytest.raises(FailedPrecondition) as refusal:
            await listing(core, document)
        assert refusal.value.reason == "NOT_AN_ARCHIVE"


async def test_one_of_a_list_of_files_can_be_an_archive(core, upstream):
    site = upstream.add_site()
    unit = core.unit(site, "fault-record")
    site.put(
        unit.kind, DAY, [Recording(1, 1, "a.tgz", tar_gz({"in": b"side"}))], device=unit.device
    )
    document = await core.fetch(unit)
    [entry] = await core.entries(document)

    assert await member(core, document, "in", entry_id=entry.id) == b"side"


async def test_an_archive_past_a_limit_is_refused(new_core, upstream):
    async with new_core(documents={"archive_max_members": 2, "archive_max_bytes": 1000}) as core:
        for members in (dict.fromkeys("abc", b""), {"huge": bytes(1001)}):
            document = await store(core, upstream, tar_gz(members))

            with pytest.raises(FailedPrecondition) as refusal:
                await listing(core, document)

            assert refusal.value.reason == "ARCHIVE_TOO_LARGE"
