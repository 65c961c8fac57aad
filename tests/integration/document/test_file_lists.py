from dataclasses import replace

import pytest

from datadownload import v1
from datadownload.errors import InvalidArgument, NotFound
from datadownload_services.sources.errors import SourceError
from tests.support.content import Recording
from tests.support.core import DAY
from tests.support.waiting import eventually

KIND = "fault-record"
MUTABLE, FROZEN = v1.DOCUMENT_STATE_MUTABLE, v1.DOCUMENT_STATE_FROZEN


@pytest.fixture
def site(upstream):
    return upstream.add_site()


@pytest.fixture
def unit(core, site):
    return core.unit(site, KIND)


def served(site):
    return site.content(KIND, DAY, device=site.device(0))


def serve(site, recordings):
    site.put(KIND, DAY, recordings, device=site.device(0))


async def readable(core, document):
    entries = await core.entries(document)
    return [await core.data(document, entry=entry) for entry in entries if entry.stored]


async def test_each_file_is_an_entry_with_its_ids_and_the_listings_name(core, site, unit):
    document = await core.fetch(unit)

    entries = await core.entries(document)
    assert [(tuple(e.file.ids), e.file.name) for e in entries] == [
        (file.ids, file.name) for file in served(site)
    ]
    assert await readable(core, document) == [file.data for file in served(site)]
    assert (await core.read(document, entry=entries[1]))[0].name == "wave.dat"
    assert (document.state, document.partial, document.file_count) == (FROZEN, False, 3)


async def test_a_listed_archive_of_no_bytes_is_doubted_and_not_refused(core, site, unit):
    first, *rest = served(site)
    serve(site, [replace(first, name="a.gz", data=b""), *rest])

    document = await core.fetch(unit)

    assert (document.file_count, [doubt.reason for doubt in document.doubts]) == (3, ["damaged"])


async def test_a_file_that_comes_emptied_after_the_freeze_time_stays(core, site, unit):
    core.during()
    first, *rest = old = served(site)
    await core.fetch(unit)
    core.clock.reset()
    serve(site, [replace(first, data=b""), *rest])

    document = await core.fetch(unit)

    assert await readable(core, document) == [file.data for file in old]
    assert [(doubt.reason, doubt.rows) for doubt in document.doubts] == [("vanished", 2)]


async def test_a_file_is_readable_while_the_round_goes_on(core, site, unit):
    lease, [listing] = await core.lease(unit), await core.parts(unit)
    listed = await core.commit(lease, unit, [listing], keep_lease=True)
    body = await core.parts(unit, listing.listing.files[0])

    document = await core.commit(lease, unit, body, keep_lease=True)

    assert (listed.empty, listed.partial) == (False, True)
    assert await readable(core, document) == [served(site)[0].data]
    with pytest.raises(NotFound):
        await core.read(document, entry=(await core.entries(document))[1])
    assert (await core.prepare(unit, lease.round_id)).HasField("deferred")


async def test_a_partial_day_freezes_once_a_retry_has_fetched_the_rest(core, site, unit):
    partial = await core.fetch(unit, only=[0, 2])
    finality = [entry.final for entry in await core.entries(partial)]

    complete = await core.fetch(unit, only=[1])

    assert (partial.state, partial.partial, finality) == (MUTABLE, True, [True, False, True])
    assert (complete.state, complete.partial) == (FROZEN, False)
    assert await readable(core, complete) == [file.data for file in served(site)]


async def test_a_round_that_ends_partial_does_not_satisfy_its_waiters(core, unit):
    core.during()
    await core.fetch(unit, only=[0])

    assert (await core.prepare(unit, await_round_id=1)).HasField("fetch")


async def test_a_failed_refresh_keeps_the_old_file_and_the_day_open(core, site, unit):
    core.during()
    old = served(site)
    await core.fetch(unit)
    core.clock.reset()
    site.revise()

    document = await core.fetch(unit, only=[0, 1])

    new = served(site)
    assert await readable(core, document) == [new[0].data, new[1].data, old[2].data]
    assert document.state == MUTABLE
    assert (await core.fetch(unit, only=[2])).state == FROZEN


async def test_files_alone_do_not_freeze_a_day_that_was_listed_too_early(core, unit):
    core.during()
    await core.fetch(unit)
    [listing] = await core.parts(unit)
    core.clock.reset()
    lease = await core.lease(unit)

    for file in listing.listing.files:
        document = await core.commit(lease, unit, await core.parts(unit, file), keep_lease=True)

    assert document.state == MUTABLE
    assert document.round_id < lease.round_id
    assert (await core.commit(lease, unit, [listing])).state == FROZEN


async def test_an_entry_that_a_later_listing_lacks_stays(core, site, unit):
    core.during()
    old = served(site)
    await core.fetch(unit)
    core.clock.reset()
    serve(site, old[:1])

    document = await core.fetch(unit)

    assert await readable(core, document) == [file.data for file in old]
    assert (document.state, document.file_count) == (FROZEN, 3)


async def test_a_file_that_was_never_fetched_and_is_no_longer_listed_holds_nothing_up(
    core, site, unit
):
    await core.fetch(unit, only=[0])
    serve(site, served(site)[:1])

    document = await core.fetch(unit, only=[])

    assert (document.state, document.partial, document.file_count) == (FROZEN, False, 1)


async def test_a_listed_file_without_content_is_a_failure_and_not_an_empty_day(core, site, unit):
    serve(site, [Recording(7, 0, "lost.dat", None)])

    with pytest.raises(SourceError, match="no content"):
        await core.fetch(unit)

    document = await core.find(unit)
    assert (document.state, document.partial, document.empty) == (MUTABLE, True, False)


async def test_a_device_has_one_document_whichever_site_it_is_reached_through(core, upstream, unit):
    document = await core.fetch(unit)
    other = upstream.add_site(devices={unit.device: 0})

    assert (await core.prepare(core.unit(other, KIND))).ready.id == document.id


async def test_there_is_no_archive_of_the_whole_day(core, unit):
    with pytest.raises(InvalidArgument, match="entryId"):
        await core.read(await core.fetch(unit))


async def test_an_entry_cannot_be_read_through_another_document(core, site, unit):
    [entry, *_] = await core.entries(await core.fetch(unit))
    other = await core.fetch(core.unit(site, KIND, dev_type=1))

    with pytest.raises(NotFound):
        await core.read(other, entry=entry)


async def test_a_deletion_takes_every_file_and_the_day_starts_afresh(core, unit):
    document = await core.fetch(unit)

    await core.remove(document)

    await eventually(lambda: core.stored_objects(document), equals=[])
    again = await core.fetch(unit, only=[0])
    assert (again.state, again.file_count, again.partial) == (MUTABLE, 1, True)


async def test_a_file_of_a_day_that_was_never_listed_is_refused(core, unit):
    [listing] = await core.parts(unit)
    body = await core.parts(unit, listing.listing.files[0])

    with pytest.raises(InvalidArgument, match="listing must come before"):
        await core.commit(await core.lease(unit), unit, body)

    assert await core.stored_objects(await core.find(unit)) == []
