import io
import json
import tarfile
from datetime import UTC, date, datetime, timedelta

import httpx
import pytest
from aiohttp.test_utils import TestServer

from datadownload_services.local.demo.fleet import SITES
from datadownload_services.local.demo.server import COUNT_PATH, build_app

NOW = datetime(2025, 11, 10, 11, 2, tzinfo=UTC)
WEEK = [str(date(2025, 6, 1) + timedelta(days=n)) for n in range(7)]
BERLIN = "/sites/DEMO-BERLIN"


@pytest.fixture
async def get():
    async with (
        TestServer(build_app(lambda: NOW)) as server,
        httpx.AsyncClient(base_url=str(server.make_url("")), trust_env=False) as client,
    ):
        yield lambda path, **query: client.get(path, params=query)


async def pages(get, path, **query):
    found = [(await get(path, **query)).json()]
    while found[-1]["next"] is not None:
        found.append((await get(path, **query, cursor=found[-1]["next"])).json())
    return [page["rows"] for page in found]


async def rows(get, path, **query):
    return [row for page in await pages(get, path, **query) for row in page]


async def test_a_site_has_its_zone_offset_and_devices(get):
    assert (await get("/sites/DEMO-PUNE")).json() == {
        "sn": "DEMO-PUNE",
        "zoneInfo": "Asia/Kolkata",
        "timeZone": 5.5,
        "devices": [{"sn": "DEMO-PUNE-B1", "devType": 0}, {"sn": "DEMO-PUNE-GW", "devType": 1}],
    }


@pytest.mark.parametrize("serial", [serial for serial, site in SITES.items() if not site.flaky])
async def test_the_sun_peaks_by_day_and_the_battery_cycles(get, serial):
    body = (await get(f"/sites/{serial}/power-flow", date="2025-04-20")).json()
    sun, battery = body["powerSunArray"], body["powerFhpArray"]

    assert {len(values) for name, values in body.items() if name != "index"} == {288}
    assert sun[0] == sun[-1] == 0
    assert "10:00" < body["deviceTimeArray"][sun.index(max(sun))][11:] < "15:30"
    assert min(battery) < 0 < max(battery)
    assert all(10 <= charge <= 100 for charge in body["socArray"])
    supplied = [sum(parts) for parts in zip(sun, battery, body["powerUtiArray"], strict=True)]
    assert supplied == pytest.approx(body["powerLoadArray"], abs=0.002)


@pytest.mark.parametrize(
    ("day", "points"),
    [
        ("2025-03-30", 276),
        ("2025-10-26", 300),
        ("2025-11-10", 145),
        ("2025-11-11", 0),
        ("0001-01-01", 0),
        ("9999-12-31", 0),
    ],
)
async def test_a_day_follows_the_local_clock_and_ends_at_the_present(get, day, points):
    times = (await get(f"{BERLIN}/power-flow", date=day)).json()["deviceTimeArray"]

    assert len(times) == points
    assert all(time.startswith(day) for time in times)


async def test_a_later_server_gives_the_same_morning_and_the_rest_of_the_day(get):
    morning = (await get(f"{BERLIN}/power-flow", date="2025-11-10")).json()["powerSunArray"]

    async with (
        TestServer(build_app(lambda: NOW + timedelta(days=9))) as later,
        httpx.AsyncClient(trust_env=False) as client,
    ):
        reply = await client.get(str(later.make_url(f"{BERLIN}/power-flow?date=2025-11-10")))

    assert reply.json()["powerSunArray"][: len(morning)] == morning
    assert reply.json()["index"] == 288


async def test_a_long_log_comes_in_pages_with_local_and_utc_times(get):
    found = await pages(get, f"{BERLIN}/mqtt-log", date="2025-06-01", cmdType="203")

    assert [len(page) for page in found] == [500, 500, 440]
    first = found[0][0]
    assert (first["deviceTime"], first["eventTime"]) == (
        "2025-06-01 00:00:00",
        "2025-05-31 22:00:00",
    )
    assert "rssi" in json.loads(first["logData"])
    assert await rows(get, f"{BERLIN}/mqtt-log", date="2025-06-01", cmdType="999") == []


async def test_only_a_day_with_alarms_has_a_snapshot(get):
    statuses = set()
    for day in WEEK + [f"2025-07-{n:02}" for n in range(1, 15)]:
        alarms = await rows(get, f"{BERLIN}/event-alarm", date=day)
        snapshot = await get(f"{BERLIN}/alarm-snapshot", date=day)
        statuses.add(snapshot.status_code)
        assert snapshot.status_code == (200 if alarms else 204)
        for alarm in alarms:
            assert day < alarm["startTime"] < alarm["endTime"]
            assert alarm["alarmCode"] in snapshot.text
            assert f"snapshot-{day}.csv" in snapshot.headers["content-disposition"]
    assert statuses == {200, 204}


async def test_an_ems_log_is_uploaded_before_it_is_served(get):
    uploading, ready = [
        await get(f"{BERLIN}/ems-log", date="2025-06-01", logType="EmsRunLog") for _ in range(2)
    ]

    assert (uploading.status_code, uploading.headers["retry-after"]) == (202, "1")
    with tarfile.open(fileobj=io.BytesIO(ready.content)) as archive:
        assert len(archive.extractfile("log/EmsRunLog.log").readlines()) == 288
    tomorrow = await get(f"{BERLIN}/ems-log", date="2025-11-11", logType="EmsRunLog")
    assert tomorrow.status_code == 204


async def test_every_update_has_finished_and_has_its_details(get):
    orders = await rows(get, f"{BERLIN}/update-orders")
    hub_updates = await rows(get, f"{BERLIN}/ahub-updates")

    assert max(datetime.fromisoformat(row["finishedAt"]) for row in orders + hub_updates) <= NOW
    for order in orders:
        assert (await get(f"{BERLIN}/update-orders/{order['orderNo']}")).json()["versions"]
    for row in hub_updates:
        assert (await get(f"{BERLIN}/ahub-updates/{row['orderNo']}/{row['ahubSn']}")).json()[
            "files"
        ]


async def test_every_listed_fault_recording_can_be_fetched(get):
    path = "/devices/DEMO-BERLIN-B1/fault-records"
    listed = [row for day in WEEK for row in await rows(get, path, date=day, devType=0)]

    assert listed
    for row in listed:
        assert (await get(f"{path}/{row['faultId']}/{row['subRecordId']}")).text.startswith("ms,")
    assert not [row for day in WEEK for row in await rows(get, path, date=day, devType=1)]


async def test_the_flaky_site_answers_within_three_attempts(get):
    attempts = set()
    for day in WEEK:
        statuses = []
        while 200 not in statuses:
            statuses.append((await get("/sites/DEMO-FLAKY/power-flow", date=day)).status_code)
        attempts.add(tuple(statuses))

    assert attempts == {(200,), (503, 200), (503, 429, 200)}


async def test_data_requests_are_counted_and_site_look_ups_are_not(get):
    await get(BERLIN)
    await get(f"{BERLIN}/power-flow", date="2025-06-01")
    await get(COUNT_PATH)

    assert (await get(COUNT_PATH)).json() == {"dataRequests": 1}


@pytest.mark.parametrize(
    ("path", "query", "status"),
    [
        ("/sites/ELSEWHERE", {}, 404),
        ("/sites/ELSEWHERE/power-flow", {"date": "2025-06-01"}, 404),
        (f"{BERLIN}/update-orders/SYS-9999", {}, 404),
        ("/devices/DEMO-BERLIN-B1/fault-records/0000/0", {}, 404),
        (f"{BERLIN}/power-flow", {}, 400),
        (f"{BERLIN}/power-flow", {"date": "June"}, 400),
        (f"{BERLIN}/event-alarm", {"date": "2025-06-01", "cursor": "-1"}, 400),
        (f"{BERLIN}/ems-log", {"date": "2025-06-01", "logType": "Other"}, 400),
    ],
)
async def test_a_bad_request_is_refused(get, path, query, status):
    assert (await get(path, **query)).status_code == status
