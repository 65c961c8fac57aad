"""Each file in a ZIP is one whole generation, even if its document is refreshed meanwhile."""

import json

import pytest

from datadownload_services.package.archive import Archive
from tests.integration.package.zips import (
    EMS_LOG,
    ended_task,
    more_than_a_part,
    packed_after_refresh,
    put_log,
    saved,
    sha256,
)
from tests.support.content import Recording
from tests.support.pauses import paused


@pytest.fixture
def today(stack):
    return stack.clock().date().isoformat()


async def test_a_refresh_before_a_file_is_read_gives_the_new_generation(user, site, today):
    def change():
        site.mqtt_rows = 5

    result = await packed_after_refresh(user, site, today, "mqtt-log:203", change, format="json")
    [data] = result.files.values()
    assert [row["logDataRaw"] for row in json.loads(data)["rows"]] == [
        row["logData"] for row in site.content("mqtt-log", today, sub_type="203")
    ]
    assert result.listed("files", "rows") == [(5,)]


async def test_a_refresh_in_the_middle_of_a_file_leaves_the_old_one_whole(user, site, today):
    old = put_log(site, today, more_than_a_part(1))
    task = await ended_task(user, site, kinds=EMS_LOG, start=today)
    with paused(Archive, "write", after=True) as begun:
        package = await user.packages.create(task.id)
        await begun.reached()
        put_log(site, today, more_than_a_part(2))
        assert (await ended_task(user, site, kinds=EMS_LOG, start=today)).success_count == 1
    assert (await saved(user, package)).listed("files", "sha256") == [(sha256(old),)]


async def test_a_file_renamed_by_a_refresh_is_reported_under_its_new_name(user, site, today):
    put_log(site, today, b"old", "morning.log")

    def change():
        put_log(site, today, b"new", "evening.log")

    result = await packed_after_refresh(user, site, today, EMS_LOG, change)
    assert [(path.split("/")[-1], data) for path, data in result.files.items()] == [
        ("evening.log", b"new")
    ]
    assert result.listed("files", "originalName") == [("evening.log",)]


@pytest.mark.parametrize("kinds", ["power-flow", EMS_LOG])
async def test_a_file_emptied_by_a_refresh_is_reported_as_empty(user, site, today, kinds):
    def change():
        site.empty = True

    result = await packed_after_refresh(user, site, today, kinds, change)
    assert result.files == {}
    assert result.listed("empty", "date", "final") == [(today, False)]


@pytest.mark.parametrize("kept", [0, 1])
async def test_recordings_that_the_upstream_stops_listing_are_still_packed(user, site, today, kept):
    recordings = [Recording(1, n, f"{n}.dat", b"file %d" % n) for n in range(2)]
    site.put("fault-record", today, recordings, device=site.device(0))

    def change():
        site.put("fault-record", today, recordings[:kept], device=site.device(0))

    result = await packed_after_refresh(user, site, today, "fault-record:0", change)
    assert list(result.files.values()) == [recording.data for recording in recordings]
