from datetime import UTC, datetime, timedelta

import pytest

from datadownload import v1
from datadownload.errors import FailedPrecondition, NotFound
from datadownload_services.sources.errors import SourceError
from tests.support.core import DAY

MUTABLE, FROZEN = v1.DOCUMENT_STATE_MUTABLE, v1.DOCUMENT_STATE_FROZEN
DAILY = ["power-flow", "mqtt-log", "event-alarm", "alarm-snapshot", "ems-log", "fault-record"]
# Midnight at the start of 12 March in Tokyo.
FREEZE_AT = datetime(2025, 3, 11, 15, tzinfo=UTC)
MINUTE = timedelta(minutes=1)

both_authorities = pytest.mark.parametrize("kind", ["power-flow", "ems-log"])


@pytest.mark.parametrize("empty", [False, True])
@pytest.mark.parametrize("kind", DAILY)
async def test_a_day_with_data_freezes_when_it_is_fetched_after_the_second_local_midnight(
    core, upstream, kind, empty
):
    unit = core.unit(upstream.add_site(zone="Asia/Tokyo", empty=empty), kind)

    core.clock.set(FREEZE_AT - MINUTE)
    early = await core.fetch(unit)
    core.clock.set(FREEZE_AT)
    late = await core.fetch(unit)

    assert (early.state, late.state) == (MUTABLE, MUTABLE if empty else FROZEN)
    assert early.empty == late.empty == empty
    assert late.freeze_time.ToDatetime(UTC) == FREEZE_AT


@both_authorities
async def test_a_fetch_that_began_before_the_boundary_does_not_freeze(core, upstream, kind):
    unit = core.unit(upstream.add_site(zone="Asia/Tokyo"), kind)
    core.clock.set(FREEZE_AT - MINUTE)
    lease = await core.lease(unit)
    core.clock.set(FREEZE_AT + MINUTE)

    document = await core.commit(lease, unit)

    assert document.state == MUTABLE
    assert document.fetch_time.ToDatetime(UTC) < FREEZE_AT < document.update_time.ToDatetime(UTC)


@both_authorities
async def test_time_passing_freezes_nothing(core, upstream, kind):
    unit = core.unit(upstream.add_site(), kind)
    core.during()
    document = await core.fetch(unit)

    core.clock.advance(days=400)

    assert (await core.find(unit)).state == MUTABLE
    assert not (await core.read(document))[0].final


@both_authorities
async def test_the_document_service_refuses_to_write_a_frozen_document(core, upstream, kind):
    unit = core.unit(upstream.add_site(), kind)
    lease = await core.lease(unit)
    frozen = await core.commit(lease, unit, keep_lease=True)

    with pytest.raises(FailedPrecondition) as refusal:
        await core.commit(lease, unit, [])

    assert refusal.value.reason == "DOCUMENT_FROZEN"
    assert (await core.find(unit)).generation == frozen.generation


async def test_the_update_log_never_freezes(core, upstream):
    unit = core.unit(upstream.add_site(), "update-log")
    await core.fetch(unit)
    core.clock.advance(days=400)

    document = await core.fetch(unit)

    assert (document.state, document.generation) == (v1.DOCUMENT_STATE_DYNAMIC, 2)
    assert not document.HasField("freeze_time")


async def test_an_operator_can_lengthen_the_wait_for_one_kind(new_core, upstream):
    async with new_core(kinds={"ems-log": {"freeze_after_days": 7}}) as core:
        site = upstream.add_site(zone="Asia/Tokyo")
        core.clock.set(FREEZE_AT)

        slow = await core.fetch(core.unit(site, "ems-log"))
        usual = await core.fetch(core.unit(site))

    assert (slow.state, usual.state) == (MUTABLE, FROZEN)
    assert slow.freeze_time.ToDatetime(UTC) == FREEZE_AT + timedelta(days=5)


async def test_a_refresh_replaces_the_whole_body(core, upstream):
    core.during()
    site = upstream.add_site(mqtt_rows=30)
    unit = core.unit(site, "mqtt-log")
    document = await core.fetch(unit)
    site.mqtt_rows = 4
    site.revise()

    await core.fetch(unit)

    served = site.content("mqtt-log", DAY, sub_type=unit.sub_type)
    assert [row["logDataRaw"] for row in await core.rows(document)] == [
        row["logData"] for row in served
    ]
    assert len(await core.table("mqtt_log_entry", document)) == 4


async def test_a_refresh_that_finds_no_data_empties_the_document(core, upstream):
    core.during()
    site = upstream.add_site()
    units = core.unit(site), core.unit(site, "ems-log")
    for unit in units:
        await core.fetch(unit)
    site.empty = True

    rows, file = [await core.fetch(unit) for unit in units]

    assert (rows.empty, file.empty) == (True, True)
    assert await core.rows(rows) == []
    with pytest.raises(NotFound) as refusal:
        await core.read(file)
    assert refusal.value.reason == "DOCUMENT_EMPTY"


@pytest.mark.parametrize("kind", [*DAILY, "update-log"])
async def test_a_fetch_that_is_cut_off_is_not_stored_as_empty(core, upstream, kind):
    site = upstream.add_site()
    unit = core.unit(site, kind)
    site.cut_off()

    with pytest.raises(SourceError, match="cut off"):
        await core.fetch(unit)

    document = await core.find(unit)
    assert (document.state, document.empty) == (v1.DOCUMENT_STATE_MISSING, False)
