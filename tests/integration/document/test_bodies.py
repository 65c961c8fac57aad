import asyncio
import json
from datetime import UTC, datetime

import pytest

from datadownload import v1
from datadownload.errors import DataLoss, InvalidArgument
from datadownload_services.document.store.catalogue import Catalogue
from datadownload_services.document.store.writes import Write
from datadownload_services.runtime.settings import StartupError
from datadownload_services.sources.errors import Invalid, SourceError
from tests.support.content import METRICS
from tests.support.core import DAY
from tests.support.pauses import paused
from tests.support.waiting import collect, eventually

UPDATE_TABLES = ("update_order", "update_device_version", "ahub_update", "ahub_update_detail")


async def stored_messages(core, upstream, rows):
    site = upstream.add_site(zone="Asia/Shanghai")
    unit = core.unit(site, "mqtt-log")
    site.put("mqtt-log", DAY, rows, sub_type=unit.sub_type)
    return await core.fetch(unit)


async def test_power_flow_is_stored_in_typed_columns(core, upstream):
    site = upstream.add_site(zone="Asia/Tokyo")
    served = site.content("power-flow", DAY)

    document = await core.fetch(core.unit(site))

    points = await core.table("power_flow_point", document)
    assert [point["power_sun"] for point in points] == served["powerSunArray"]
    assert [point["run_status"] for point in points] == served["runStatusArray"]
    assert points[0]["device_time_local"] == datetime(2025, 3, 10)
    assert points[0]["device_time_utc"] == datetime(2025, 3, 9, 15, tzinfo=UTC)
    assert [meta["index"] for meta in await core.table("power_flow_meta", document)] == [288]
    [state] = await core.table("content_state", document)
    assert (state["kind"], state["row_count"], state["schema_version"]) == ("power-flow", 288, "1")
    assert (state["sha256"], state["fence"]) == (document.sha256, document.round_id)


async def test_an_empty_body_has_a_state_row_and_nothing_else(core, upstream):
    document = await core.fetch(core.unit(upstream.add_site(empty=True)))

    [state] = await core.table("content_state", document)
    assert (state["state"], state["row_count"], state["generation"]) == ("frozen", 0, 1)
    assert await core.table("power_flow_meta", document) == []


async def test_a_short_or_missing_metric_is_padded_with_null(core, upstream):
    site = upstream.add_site()
    times = [f"{DAY} 00:0{minute}:00" for minute in range(3)]
    site.put("power-flow", DAY, {"deviceTimeArray": times, "socArray": [50], "powerGenArray": None})

    rows = await core.rows(await core.fetch(core.unit(site)))

    assert [row["soc"] for row in rows] == [50, None, None]
    assert {row[name] for row in rows for name in METRICS if name != "soc"} == {None}


async def test_a_metric_that_is_longer_than_the_times_is_refused(core, upstream):
    site = upstream.add_site()
    site.put("power-flow", DAY, {"deviceTimeArray": [f"{DAY} 00:00:00"], "socArray": [1, 2]})

    with pytest.raises(Invalid, match="soc has 2 values"):
        await core.fetch(core.unit(site))


async def test_a_time_that_does_not_parse_keeps_its_row_and_its_text(core, upstream):
    times = ["n/a", "", None, "2025-02-30 10:00:00", "0000-00-00 00:00:00", "9999-12-31 23:59:59"]
    times += ["0001-01-01 00:00:00", f"{DAY} 08:\0\0:00", "1741564800", f"{DAY} 08:00:00\ud800"]
    good_time = f"{DAY} 08:00:00"
    rows = [{"deviceTime": time, "eventTime": time, "cmdType": 1} for time in [*times, good_time]]

    *bad, good = await core.rows(await stored_messages(core, upstream, rows))

    assert [row["deviceTimeRaw"] for row in bad] == [row["eventTimeRaw"] for row in bad] == times
    parsed = ("deviceTimeLocal", "deviceTimeUtc", "eventTimeUtc")
    assert {row[name] for row in bad for name in parsed} == {None}
    assert (good["deviceTimeUtc"], good["eventTimeUtc"]) == (f"{DAY}T00:00:00Z", f"{DAY}T08:00:00Z")


async def test_log_data_is_shown_parsed_only_where_it_is_json(core, upstream):
    fit = ['{"b": 1, "a": [2]}', r'{"v": "\u0000"}', "1e-99999"]
    unfit = ["plain", '{"v": NaN}', r'"\ud800"', "\ud800", "", None, "[" * 5000 + "]" * 5000]
    rows = [{"logData": text} for text in [*fit, *unfit]]

    shown = await core.rows(await stored_messages(core, upstream, rows))

    assert [row["logData"] for row in shown] == [*map(json.loads, fit), *[None] * len(unfit)]
    assert [row["logDataRaw"] for row in shown] == [row["logData"] for row in rows]


async def test_an_alarm_code_of_any_length_is_kept(core, upstream):
    site = upstream.add_site()
    code = "".join(map(str, site.content("power-flow", DAY).values()))
    site.put("event-alarm", DAY, [{"alarmCode": code, "logType": code}])

    [row] = await core.rows(await core.fetch(core.unit(site, "event-alarm")))

    assert row["alarmCode"] == code


async def test_rows_keep_their_order_across_pages_and_batches(core, upstream):
    site = upstream.add_site(mqtt_rows=4500, page_size=2100)

    rows = await core.rows(await core.fetch(core.unit(site, "mqtt-log")))

    assert [row["logData"]["n"] for row in rows] == list(range(4500))


@pytest.mark.parametrize("wrong", [{"row_count": 1}, {"sha256": "0" * 64}, {"size": 1}], ids=str)
@pytest.mark.parametrize("kind", ["power-flow", "ems-log", "fault-record"])
async def test_a_body_that_does_not_match_its_summary_changes_nothing(core, upstream, kind, wrong):
    unit = core.unit(upstream.add_site(), kind)
    parts = await core.parts(unit)
    summary = core.summary(unit, parts)
    summary.MergeFrom(v1.BodySummary(**wrong))

    with pytest.raises(DataLoss):
        await core.commit(await core.lease(unit), unit, parts, summary=summary)

    document = await core.find(unit)
    assert document.state == v1.DOCUMENT_STATE_MISSING
    assert await core.stored_objects(document) == []


@pytest.mark.parametrize("kind", ["power-flow", "ems-log"])
async def test_another_kinds_rows_are_refused_and_the_old_body_stays(core, upstream, kind):
    core.during()
    site = upstream.add_site()
    unit = core.unit(site, kind)
    old = await core.data(await core.fetch(unit))
    foreign = await core.parts(core.unit(site, "mqtt-log"))

    with pytest.raises(InvalidArgument):
        await core.commit(await core.lease(unit), unit, foreign)

    assert await core.data(await core.find(unit)) == old


async def test_a_reader_sees_the_old_body_whole_while_a_write_is_under_way(core, upstream):
    core.during()
    site = upstream.add_site()
    unit, old = core.unit(site), site.content("power-flow", DAY)
    document = await core.fetch(unit)
    site.revise()

    with paused(Write, "save") as pause:
        refresh = asyncio.create_task(core.fetch(unit))
        await pause.reached()
        meanwhile = await core.rows(document)
    await refresh

    assert [row["soc"] for row in meanwhile] == old["socArray"]
    new = site.content("power-flow", DAY)
    assert [row["soc"] for row in await core.rows(document)] == new["socArray"]


async def test_the_update_log_replaces_its_four_tables_together(core, upstream):
    site = upstream.add_site(page_size=1)
    unit = core.unit(site, "update-log")
    document = await core.fetch(unit)
    before = [await core.table(name, document) for name in UPDATE_TABLES]
    site.revise()

    fault = site.fail(404, route="ahub-updates", ids=bool)
    with pytest.raises(SourceError):
        await core.fetch(unit)
    after_failure = [await core.table(name, document) for name in UPDATE_TABLES]
    fault.clear()
    await core.fetch(unit)

    assert [len(rows) for rows in before] == [2, 4, 1, 1]
    assert after_failure == before
    _, versions, _, files = [await core.table(name, document) for name in UPDATE_TABLES]
    assert [row["to_version"] for row in versions] == [b"3.1"] * 4
    assert [row["version"] for row in files] == [b"3.1"]


async def test_reads_are_right_while_the_mirror_lags_and_a_sweep_repairs_it(
    core, upstream, monkeypatch
):
    async def unreachable(*_):
        raise ConnectionError

    async def listed():
        return [d.generation for d in await collect(core.stack.admin.documents.list(site=serial))]

    core.during()
    site = upstream.add_site()
    unit, serial = core.unit(site), site.serial
    document = await core.fetch(unit)
    await core.rows(document)
    site.revise()

    with monkeypatch.context() as patch:
        patch.setattr(Catalogue, "mirror", unreachable)
        await core.fetch(unit)
        rows, lagging = await core.rows(document), await listed()

    assert [row["soc"] for row in rows] == site.content("power-flow", DAY)["socArray"]
    assert lagging == [1]
    await eventually(listed, equals=[2])


async def test_instances_that_start_together_migrate_once(new_stack, logged_errors):
    async with new_stack(roles=["document"], start=False) as stack:

        async def start():
            async with stack.replica(["account", "document"]):
                pass

        await asyncio.gather(start(), start(), start())

        applied = await stack.postgres.fetch("SELECT service, version FROM data_download_migration")
        assert [tuple(row) for row in applied] == [("document", n) for n in (1, 2, 3, 4)]


async def test_tables_from_a_newer_release_stop_the_start(new_stack):
    async with new_stack(roles=["document"]) as stack:
        await stack.stop()
        await stack.postgres.execute("INSERT INTO data_download_migration VALUES ('document', 99)")

        with pytest.raises(StartupError, match="run a newer release"):
            await stack.start()
