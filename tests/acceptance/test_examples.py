"""Everything under examples/, and a public CSV, by configuration alone."""

import asyncio
import io
import json
import math
import sys
import tomllib
import zipfile
from collections import defaultdict
from urllib.parse import urlsplit

import asyncpg
import pyarrow.parquet
import pytest
from structlog.testing import capture_logs

from datadownload import verify
from tests.client.commands import Commands
from tests.local.harness import run_server
from tests.support.configured import EXAMPLES, example_module, example_settings, serving
from tests.support.public_data import public_file
from tests.support.waiting import collect

PASSWORD = "correct horse & battery"
SERF = "serf_east_15min_ac_power.csv"


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def table_in(path):
    [data] = [data for name, data in members(path).items() if name.endswith(".parquet")]
    return pyarrow.parquet.read_table(io.BytesIO(data)).to_pydict()


async def check(example, *arguments, **variables):
    config = EXAMPLES / example / "datadownload.toml"
    arguments = ("source", "check", *arguments, "--config", config)
    return await asyncio.to_thread(run_server, *arguments, **variables)


@pytest.fixture
async def vendor(monkeypatch):
    monkeypatch.setenv("VENDOR_PASSWORD", PASSWORD)
    vendor = example_module("vendor_api/upstream.py").Vendor(PASSWORD, calls_per_token=9)
    async with serving(vendor.app()) as url:
        vendor.url = f"{url}/api"
        yield vendor


async def test_two_workers_read_a_vendors_api_without_a_429(new_stack, vendor):
    settings = example_settings("vendor_api")
    settings["sources"]["vendor"]["url"] = vendor.url
    async with (
        new_stack(**settings, tasks={"fetches_per_worker": 2}) as stack,
        stack.replica(["fetch-worker"]),
    ):
        with capture_logs() as logs:
            result = await stack.admin.download(
                ["GW-1001", "GW-1002", "GW-404"],
                kinds=["power-flow", "warnings"],
                start_date="2019-12-31",
                end_date="2020-01-02",
                format="json",
                output="out.zip",
            )
        items = await collect(stack.admin.tasks.items(result.report.tasks[0].id))

    files = members("out.zip")
    points = json.loads(files["GW-1002/PowerFlow/2020-01-01.json"])["rows"]
    noon = {"deviceTimeUtc": "2020-01-01T06:30:00Z", "powerSun": 4, "powerGen": None, "soc": 64}
    assert noon.items() <= points[12].items()
    assert [point["powerLoad"] for point in points] == [0.65] * 20 + [None] * 4
    warnings = json.loads(files["GW-1001/warnings/2020-01-02.json"])["rows"]
    assert [row["code"] for row in warnings] == list(range(100, 107))
    assert (warnings[6]["raisedLocal"], warnings[6]["cleared"]) == ("2020-01-02T06:00:00", True)
    assert (len(result.report.files), result.report.doubts) == (10, ())
    assert sorted(failure.reason for failure in result.report.failures) == [
        "the upstream knows no site GW-404",
        *["the upstream reports an error: history begins in 2020"] * 2,
    ]
    assert {item.automatic_attempts for item in items} == {1}
    assert vendor.counts["too many"] == 0
    # 27 calls were answered, and the workers share each token.
    assert vendor.counts["sign-ins"] == 3
    assert logs
    assert not [secret for secret in (PASSWORD, *vendor.tokens) if secret in repr(logs)]


async def test_source_check_shows_rows_or_says_which_mapping_is_wrong(vendor, tmp_path):
    text = (EXAMPLES / "vendor_api/datadownload.toml").read_text()
    (tmp_path / "datadownload.toml").write_text(
        text.replace('"result.list"', '"result.rows"').replace('"%H:%M"', '"%H.%M"')
    )
    url = {"DATADOWNLOAD_SOURCES__VENDOR__URL": vendor.url}

    right = await check("vendor_api", "GW-1001", "2026-06-01", **url)
    wrong = await check(tmp_path, "GW-1001", "2026-06-01", **url)

    assert (right.returncode, wrong.returncode) == (0, 1), right.stdout
    assert "warnings, from vendor: 7 rows" in right.stdout
    assert "found: rows 7, paging.total 3, columns.raised 7" in right.stdout
    assert "Grid voltage high at GW-1001" in right.stdout
    assert "power-flow.columns.powerGen finds nothing in any row" in right.stdout
    assert "deviceTime gives '00:00', which is not in time_format '%H.%M'" in wrong.stdout
    assert "no list at result.rows (sources.vendor.kinds.warnings.rows)" in wrong.stdout
    assert "result: {total, list: [{ts, " in wrong.stdout


async def test_source_check_takes_one_unit_of_each_kind_of_the_contract(upstream, site):
    arguments = ("source", "check", site.serial, "2025-03-10", "--source-url", upstream.url)

    result = await asyncio.to_thread(run_server, *arguments)

    assert result.returncode == 0, result.stdout
    assert result.stdout.count(", from default: ") == 8
    assert len({request.kind for request in site.requests()}) == 7


async def test_a_sql_table_becomes_a_kind(new_stack, stores):
    url = stores.environment["DATADOWNLOAD_POSTGRES_URL"]
    server = await asyncpg.connect(url)
    await server.execute("CREATE DATABASE meters")
    await server.close()
    settings = example_settings("sql_table")
    url = settings["sources"]["meters"]["url"] = urlsplit(url)._replace(path="/meters").geturl()
    database = await asyncpg.connect(url)
    await database.execute((EXAMPLES / "sql_table/tables.sql").read_text())
    await database.close()

    async with new_stack(**settings) as stack:
        result = await stack.admin.download(
            ["M-1", "M-2"],
            kinds="readings",
            start_date="2026-03-29",
            end_date="2026-03-29",
            output="out.zip",
        )

    assert {file.path: file.rows for file in result.report.files} == {
        "M-1/readings/2026-03-29.xlsx": 23,
        "M-2/readings/2026-03-29.xlsx": 24,
    }
    assert result.report.doubts == ()


async def test_a_folder_gives_a_table_and_logs(new_stack):
    settings, folder = example_settings("folder"), EXAMPLES / "folder"
    settings["sites"]["file"], settings["sources"]["share"]["folder"] = (
        folder / "sites.csv",
        folder / "data",
    )
    asked = "BARN SHED --from 2026-06-01 --to 2026-06-02 --kind solar --kind inverter-log"

    async with new_stack(**settings) as stack:
        cli = Commands(stack.url, stack.admin_token)
        await cli("get", *asked.split(), "--merge", "parquet", "-o", "june.zip")

    table, log = table_in("june.zip"), "BARN/inverter-log/2026-06-02/20260602-050140.log"
    assert table["power"][4::8] == [7.85, None, 1.6, 0.75]
    assert table["power"][:8] == [0, 0, 0.3, 2.41, 7.85, 5.2, 1.1, 0]
    assert (table["status"][12], table["utcTime"][12].hour) == ("Störung", 10)
    assert (set(table["final"]), verify("june.zip").doubts) == ({True}, ())
    assert members("june.zip")[log] == (folder / "data/BARN/logs/20260602-050140.log").read_bytes()


async def test_a_public_csv_of_all_days_becomes_a_kind(new_stack, tmp_path):
    clean = public_file(SERF).read_text()
    saved = "\ufeff" + clean.upper().replace("\n", "\r\n,\r\n")
    (tmp_path / "CLEAN.csv").write_text(clean)
    (tmp_path / "SAVED.csv").write_bytes(saved.encode())
    (tmp_path / "sites.csv").write_text("serial,zone\nCLEAN,-07:00\nSAVED,Etc/GMT+7\n")
    share = {"type": "files", "folder": tmp_path, "kinds": {"ac": {"path": "{site}.csv"}}}

    async with new_stack(
        sites={"file": tmp_path / "sites.csv"},
        kinds={"ac": {"columns": {"measured_on": "time", "ac_power": "number"}}},
        sources={"share": share},
    ) as stack:
        july = {"start_date": "2016-07-01", "end_date": "2016-07-31"}
        await stack.admin.download(
            "CLEAN SAVED", kinds="ac", merge="parquet", output="o.zip", **july
        )

    table = table_in("o.zip")
    rows = list(zip(table["localTime"], table["utcTime"], table["ac_power"], strict=True))
    assert table["site"] == ["CLEAN"] * 2976 + ["SAVED"] * 2976
    assert rows[:2976] == rows[2976:]
    assert math.isclose(sum(table["ac_power"][:2976]), 3_431_688, abs_tol=1)


async def test_measured_solar_data_is_final_and_only_its_last_day_is_short(stack, user, upstream):
    site, lines = upstream.add_site(zone=None, offset=-7), public_file(SERF).read_text().split()
    days = defaultdict(lambda: {"deviceTimeArray": [], "powerSunArray": []})
    for day, rest in zip(lines[1::2], lines[2::2], strict=True):
        days[day]["deviceTimeArray"].append(f"{day} {rest[:8]}")
        days[day]["powerSunArray"].append(float(rest.partition(",")[2]))
    for day, content in days.items():
        site.put("power-flow", day, content)
    asked = {"kinds": "power-flow", "start_date": min(days), "end_date": max(days)}

    for _ in range(2):
        result = await user.download(site.serial, merge="parquet", output="o.zip", **asked)

    table, [doubt] = table_in("o.zip"), result.report.doubts
    assert table["powerSun"] == [kw for day in days.values() for kw in day["powerSunArray"]]
    assert (set(table["final"]), site.fetched_dates()) == ({True}, list(days))
    assert (doubt.date, doubt.reason, doubt.rows, doubt.expected_rows) == (
        max(days),
        "short",
        16,
        96,
    )


async def test_another_service_calls_over_grpc(stack, user, site):
    times = ["2025-03-10 12:00:00", "2025-03-10 12:30:00", "2025-03-10 13:00:00"]
    site.put("power-flow", "2025-03-10", {"deviceTimeArray": times, "powerSunArray": [2, 3, 0]})
    program = (sys.executable, EXAMPLES / "grpc_service/daily_energy.py", stack.grpc)

    async with Commands("", user.token).process(site.serial, "2025-03-10", program=program) as run:
        assert await run.communicate() == (b"2.50 kWh\n", b"")


async def test_a_package_adds_a_source_and_a_kind(new_stack, tmp_path, monkeypatch):
    project = tomllib.loads((EXAMPLES / "plugin/pyproject.toml").read_text())["project"]
    installed = tmp_path / "datadownload_daylight-1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text(f"Name: {project['name']}\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n{name} = {target}\n"
            for group, entries in project["entry-points"].items()
            for name, target in entries.items()
        )
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES / "plugin")

    async with new_stack(**example_settings("plugin")) as stack:
        day = {"start_date": "2026-06-21", "end_date": "2026-06-21"}
        await stack.admin.download(
            "OSLO QUITO", kinds="daylight", merge="parquet", output="o.zip", **day
        )

    table = table_in("o.zip")
    assert ([round(hours) for hours in table["hours"]], table["polar"]) == ([18, 12], [False] * 2)


async def test_source_check_refuses_what_a_fetch_would(upstream, site):
    site.put("power-flow", "2025-03-10", site.content("power-flow", "2025-03-09"))
    arguments = ("source", "check", site.serial, "2025-03-10", "--kind", "power-flow")

    result = await asyncio.to_thread(run_server, *arguments, "--source-url", upstream.url)

    assert result.returncode == 1
    assert "no row lies in 2025-03-10" in result.stdout
