import codecs
import csv
import hashlib
import io
import json
import re
import time
import zlib
from datetime import datetime

import openpyxl
import pytest

from datadownload.errors import InvalidArgument
from tests.support.content import METRICS, UpdateLog
from tests.support.core import DAY

FORMATS = {
    "power-flow": ["html", "json", "csv"],
    "mqtt-log": ["xlsx", "csv", "json"],
    "event-alarm": ["xlsx", "csv", "json"],
    "update-log": ["xlsx", "json"],
}
LONG = "y" * 40_000
UNCHANGED = ["pack_x000D_2", "00123456789012345678", "  indented", "储能站一号", "one\r\ntwo"]
CONTROLS = "ok\x1b[0m\0"
TEXTS = [*UNCHANGED, "=2+2", CONTROLS, LONG]


def workbook(data):
    return openpyxl.load_workbook(io.BytesIO(data))


def records(sheet):
    header, *rows = sheet.values
    return [dict(zip(header, row, strict=True)) for row in rows]


def csv_records(data):
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))


@pytest.fixture
async def awkward(core, upstream):
    site = upstream.add_site()
    unit = core.unit(site, "mqtt-log")
    site.put("mqtt-log", DAY, [{"logData": text} for text in TEXTS], sub_type=unit.sub_type)
    return await core.fetch(unit)


@pytest.mark.parametrize("empty", [False, True])
@pytest.mark.parametrize("kind", FORMATS)
async def test_every_format_arrives_as_its_info_describes(core, upstream, kind, empty):
    document = await core.fetch(core.unit(upstream.add_site(empty=empty), kind))

    for name in FORMATS[kind]:
        info, data = await core.read(document, name)
        assert info.name.endswith(f".{name}")
        assert (info.size, info.crc32) == (len(data), zlib.crc32(data))
        assert info.sha256 == hashlib.sha256(data).hexdigest()
        assert (info.row_count, info.empty) == (document.row_count, empty)
    assert (await core.read(document))[0].name.endswith(f".{FORMATS[kind][0]}")


@pytest.mark.parametrize(("kind", "name"), [("power-flow", "xlsx"), ("ems-log", "json")])
async def test_a_format_that_the_kind_lacks_is_refused(core, upstream, kind, name):
    document = await core.fetch(core.unit(upstream.add_site(), kind))

    with pytest.raises(InvalidArgument, match=f"format: {kind} comes"):
        await core.read(document, name)


async def test_power_flow_in_json_and_csv_equals_what_was_served(core, upstream):
    site = upstream.add_site(zone="Mars/Olympus", offset=5.5)
    served = site.content("power-flow", DAY)
    document = await core.fetch(core.unit(site))

    envelope = json.loads(await core.data(document, "json"))
    lines = csv_records(await core.data(document, "csv"))

    for name in (*METRICS, "runStatus"):
        assert [row[name] for row in envelope["rows"]] == served[f"{name}Array"]
        assert [float(line[name]) for line in lines] == served[f"{name}Array"]
    assert [line["deviceTimeLocal"] for line in lines] == served["deviceTimeArray"]
    assert lines[0]["deviceTimeUtc"] == "2025-03-09T18:30:00Z"
    about = envelope["document"]
    assert (about["zone"], about["timezoneSource"], about["index"]) == ("+05:30", "offset", 288)


async def test_the_chart_holds_its_data_and_loads_nothing(core, upstream):
    site = upstream.add_site()

    page = (await core.data(await core.fetch(core.unit(site)), "html")).decode()

    solar = site.content("power-flow", DAY)["powerSunArray"]
    assert json.dumps(solar, separators=(",", ":")) in page
    assert not re.search(r"\b(src|href)=[\"']?(?!data:)\w|@import", page)


async def test_the_day_that_repeats_an_hour_has_300_points_at_distinct_instants(core, upstream):
    unit = core.unit(upstream.add_site(zone="Europe/Rome"), date="2026-10-25")

    rows = await core.rows(await core.fetch(unit))

    instants = [row["deviceTimeUtc"] for row in rows]
    assert len(instants) == 300
    assert instants == sorted(set(instants))
    twice = [row["deviceTimeUtc"] for row in rows if row["deviceTimeRaw"].endswith("02:30:00")]
    assert twice == ["2026-10-25T00:30:00Z", "2026-10-25T01:30:00Z"]


async def test_log_rows_in_the_repeated_hour_are_placed_across_pages(core, upstream):
    site = upstream.add_site(zone="Europe/Rome", mqtt_rows=100, page_size=5)

    rows = await core.rows(await core.fetch(core.unit(site, "mqtt-log", "2026-10-25")))

    assert [row["deviceTimeUtc"] for row in rows] == [row["eventTimeUtc"] for row in rows]


async def test_the_day_without_a_midnight_starts_at_the_clock_change(core, upstream):
    unit = core.unit(upstream.add_site(zone="America/Santiago"), date="2026-09-06")

    rows = await core.rows(await core.fetch(unit))

    assert (len(rows), rows[0]["deviceTimeUtc"]) == (276, "2026-09-06T04:00:00Z")


async def test_a_summer_day_asked_for_in_winter_has_its_own_offset(core, upstream):
    core.clock.set("2026-07-15T00:00Z")
    unit = core.unit(upstream.add_site(zone="Australia/Sydney", offset=10), date="2026-01-15")

    rows = await core.rows(await core.fetch(unit))

    assert rows[0]["deviceTimeUtc"] == "2026-01-14T13:00:00Z"


async def test_the_servers_own_zone_changes_no_file(core, upstream, monkeypatch):
    site = upstream.add_site(zone="Europe/Rome")

    async def files_under(zone):
        monkeypatch.setenv("TZ", zone)
        time.tzset()
        files = []
        for kind, names in FORMATS.items():
            document = await core.fetch(core.unit(site, kind, "2025-10-26"))
            files += [await core.data(document, name) for name in names]
            files.append(document.freeze_time)
            await core.remove(document)
        return files

    try:
        assert await files_under("UTC") == await files_under("Asia/Tokyo")
    finally:
        monkeypatch.undo()
        time.tzset()


async def test_awkward_text_is_exact_in_json(core, awkward):
    assert [row["logDataRaw"] for row in await core.rows(awkward)] == TEXTS


async def test_awkward_text_is_whole_and_inert_in_csv(core, awkward):
    data = await core.data(awkward, "csv")

    assert data.startswith(codecs.BOM_UTF8)
    assert data.count(codecs.BOM_UTF8) == 1
    assert [line["logData"] for line in csv_records(data)] == [*UNCHANGED, "'=2+2", CONTROLS, LONG]


async def test_awkward_text_stays_text_in_xlsx_and_a_cut_cell_says_so(core, awkward):
    sheet = workbook(await core.data(awkward, "xlsx")).active

    cells = [row[-1] for row in sheet.iter_rows(min_row=2)]
    *unchanged, formula, controls, long = (cell.value for cell in cells)
    assert {cell.data_type for cell in cells} == {"s"}
    assert (unchanged, formula) == (UNCHANGED, "=2+2")
    assert controls == "ok_x001B_[0m_x0000_"
    assert len(long) <= 32_767
    assert "cut from 40,000 characters" in long


async def test_a_negative_number_stays_a_number_beside_inert_text(core, upstream):
    site = upstream.add_site()
    content = site.content("power-flow", DAY)
    content["deviceTimeArray"][0], content["powerUtiArray"][0] = "=2+2", -3.2
    site.put("power-flow", DAY, content)

    line, *_ = csv_records(await core.data(await core.fetch(core.unit(site)), "csv"))

    assert (line["deviceTimeLocal"], line["powerUti"]) == ("'=2+2", "-3.2")


@pytest.mark.large
@pytest.mark.timeout(1200)
async def test_a_million_rows_continue_on_a_second_sheet(new_core, upstream):
    site = upstream.add_site(page_size=50_000)
    async with new_core(work={"lease_ttl": 600}) as core:
        unit = core.unit(site, "mqtt-log")
        rows = [{"logData": f"row {number}"} for number in range(1_048_576)]
        site.put("mqtt-log", DAY, rows, sub_type=unit.sub_type)
        data = await core.data(await core.fetch(unit), "xlsx")

    first, second = openpyxl.load_workbook(io.BytesIO(data), read_only=True)
    assert first.max_row == 1_048_576
    assert [row["logData"] for row in records(second)] == ["row 1048575"]


async def test_the_alarm_sheet_has_its_columns_and_an_open_alarm_no_end(core, upstream):
    site = upstream.add_site(zone="Asia/Tokyo")
    served = site.content("event-alarm", DAY)
    document = await core.fetch(core.unit(site, "event-alarm"))

    sheet = workbook(await core.data(document, "xlsx")).active
    lines = csv_records(await core.data(document, "csv"))

    first, _, still_open = records(sheet)
    assert list(first.items()) == [
        ("ID", served[0]["id"]),
        ("Time", datetime(2025, 3, 10)),
        ("Type", "alarm"),
        ("AlarmCode", "0007"),
        ("Name", "Cell too warm"),
        ("StartTime", datetime(2025, 3, 10)),
        ("EndTime", datetime(2025, 3, 10, 0, 20)),
        ("Data", served[0]["logData"]),
    ]
    assert (still_open["EndTime"], lines[2]["EndTime"]) == (None, "")
    assert list(lines[0]) == list(first)
    assert sheet.freeze_panes == "A2"
    assert sheet.column_dimensions["B"].width >= len("2025-03-10 00:00:00")


async def test_the_update_workbook_shows_times_in_the_zone_that_its_header_names(
    new_core, upstream
):
    async with new_core() as core:
        document = await core.fetch(core.unit(upstream.add_site(), "update-log"))
        in_utc = workbook(await core.data(document, "xlsx"))
        await core.stack.stop()
        await core.stack.start(documents={"update_log_zone": "Asia/Tokyo"})
        in_tokyo = workbook(await core.data(document, "xlsx"))

    assert in_utc.sheetnames == ["SystemUpdate", "aHubUpdate"]
    assert [len(records(sheet)) for sheet in in_utc] == [4, 1]
    assert records(in_utc["SystemUpdate"])[0]["createdAt (UTC)"] == datetime(2025, 1, 1, 10)
    assert records(in_tokyo["aHubUpdate"])[0]["createdAt (Asia/Tokyo)"] == datetime(2025, 1, 3, 19)


async def test_the_update_log_in_json_nests_details_and_keeps_an_order_without_any(core, upstream):
    site = upstream.add_site()
    usual = site.content("update-log")
    bare = {"orderNo": "BARE/1", "createdAt": "soon", "versions": []}
    site.put("update-log", "", UpdateLog([usual.orders[0], bare], usual.ahub_updates))

    order, without, hub = await core.rows(await core.fetch(core.unit(site, "update-log")))

    assert order["versions"] == usual.orders[0]["versions"]
    assert (without["orderNo"], without["versions"]) == ("BARE/1", [])
    assert (without["createdAtRaw"], without["createdAtUtc"]) == ("soon", None)
    assert (hub["type"], hub["files"][0]["fileName"]) == ("aHubUpdate", "boot.img")
