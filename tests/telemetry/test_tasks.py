"""`gnss-raw` in tasks, packages and MCP, and what a user without a grant gets."""

import zipfile
from datetime import timedelta

import pytest

from datadownload import FailedPrecondition, JobFailed, PermissionDenied, v1
from datadownload.v1.stubs import TelemetryService
from tests.agents.agent import over_http, scope, today
from tests.support.broker import new_device
from tests.support.waiting import collect, eventually
from tests.telemetry.history import History, add_gap, archive, at, every

DAYS = {"start_date": "2025-03-10", "end_date": "2025-03-12"}


@pytest.fixture(scope="module")
async def stack(new_telemetry):
    async with new_telemetry() as running:
        yield running


@pytest.fixture
async def history(stack, logged_errors):
    return await History(stack, new_device()).add(every(90, days=2))


async def outcomes(client, sites, kinds="gnss-raw", **days):
    task = await client.tasks.create(sites, kinds=kinds, **days or DAYS)
    await client.tasks.wait(task.id)
    return task, await collect(client.tasks.items(task.id))


async def test_a_task_packs_each_utc_day_exactly_from_archive_and_database(
    stack, history, tmp_path
):
    await archive(stack, days_old=1)
    stack.clock.reset()
    device, user = history.device, await stack.user(grants=[f"gnss-raw:{history.device}"])

    result = await user.download([device], kinds="gnss-raw", output=tmp_path / "a.zip", **DAYS)

    first, second = result.report.files
    name = f"device_{device}_20250310T000000Z_20250311T000000Z.txt"
    assert (first.path, first.device, first.final) == (
        f"{device}/GnssRaw/2025-03-10/{name}",
        device,
        True,
    )
    with zipfile.ZipFile(tmp_path / "a.zip") as package:
        assert package.read(first.path) == history.between(at(), at(days=1))
        assert package.read(second.path) == history.between(at(days=1))
    assert [empty.date for empty in result.report.empty] == ["2025-03-12"]


async def test_a_day_that_overlaps_a_gap_says_so_even_if_empty_or_checked(new_telemetry, tmp_path):
    async with new_telemetry() as stack:
        device = (await History(stack, new_device()).add(every(90, days=2))).device
        await add_gap(stack, at(days=1, hours=23), at(days=3))

        result = await stack.admin.download(
            [device], kinds="gnss-raw", output=tmp_path / "a.zip", **DAYS
        )
        await collect(stack.admin.documents.check(kind="gnss-raw"))

        interval = "2025-03-11T23:00:00.000Z/2025-03-13T00:00:00.000Z"
        assert sorted((each.date, each.reason, each.detail) for each in result.report.doubts) == [
            ("2025-03-11", "gap", interval),
            ("2025-03-12", "gap", interval),
        ]
        doubtful = await collect(stack.admin.documents.list(doubtful=True))
        assert sorted((len(each.doubts), each.empty) for each in doubtful) == [
            (1, False),
            (1, True),
        ]


async def test_today_is_fetched_again_and_tomorrow_is_refused(stack):
    device, day = new_device(), stack.clock().date()
    for count in (1, 2):
        await stack.publish(device, b"%d" % count)
        await stack.stored(device, count)
        _, [item] = await outcomes(stack.admin, [device], start_date=day, end_date=day)
        assert (item.outcome, item.final) == ("fetched", False)
    assert (await stack.admin.documents.get(item.document_id)).size == 2

    task, _ = await outcomes(stack.admin, [device], start_date=day, end_date=day + timedelta(2))
    assert "in the future" in (await stack.admin.tasks.get(task.id)).error


async def test_in_a_mixed_task_each_serial_gets_the_kinds_that_fit_it(stack, history, upstream):
    site = upstream.add_site(zone="Asia/Tokyo")
    both = upstream.add_site(
        zone="Asia/Tokyo", serial=(await History(stack, new_device()).add([at()])).device
    )
    serials, day = [site.serial, history.device, both.serial, "NEITHER"], "2025-03-10"

    _, items = await outcomes(
        stack.admin, serials, ["power-flow", "gnss-raw"], start_date=day, end_date=day
    )

    assert {(item.site, item.kind, item.outcome) for item in items} == {
        (site.serial, "power-flow", "fetched"),
        (history.device, "gnss-raw", "fetched"),
        (both.serial, "power-flow", "fetched"),
        (both.serial, "gnss-raw", "fetched"),
        ("NEITHER", "", "unknown_site"),
    }


async def test_without_a_grant_a_terminal_is_like_one_that_does_not_exist(stack, history, tmp_path):
    await outcomes(stack.admin, [history.device])
    stranger, absent = await stack.user(grants=["gnss-raw:OTHER"]), new_device()

    async def all_answers(device):
        _, items = await outcomes(stranger, [device], ["gnss-raw"])
        _, mixed = await outcomes(stranger, [device], ["gnss-raw", "power-flow"])
        estimate = await stranger.tasks.estimate([device], kinds="gnss-raw", **DAYS)
        routes = ("", "/raw", "/events", "/messages", ":watch")
        http = stack.http(stranger.token)
        replies = [await http.get(f"/api/dataDownload/devices/{device}{each}") for each in routes]
        reasons = [(item.outcome, item.last_failure.reason) for item in (*items, *mixed)]
        return str([reasons, estimate, *((r.status_code, r.text) for r in replies)]).replace(
            device, "X"
        )

    answers = await all_answers(history.device)
    assert answers == await all_answers(absent)
    assert "needs the grant gnss-raw:X" in answers
    assert answers.count("(404,") == 5
    assert (await stack.http(stranger.token).get("/api/dataDownload/devices")).json()[
        "devices"
    ] == []


async def test_a_grant_that_is_withdrawn_ends_reading_packing_and_watching(
    stack, history, tmp_path
):
    device, user = history.device, await stack.user(grants=["gnss-raw:*"])
    task, _ = await outcomes(user, [device])
    file, _ = await collect(user.tasks.documents(task.id))
    updates = TelemetryService(user._channel).watch_devices(v1.WatchDevicesRequest(search=device))
    assert len((await anext(updates)).devices) == 1

    await stack.admin.users.update(user.name, remove_grants="gnss-raw:*")

    with pytest.raises(PermissionDenied):
        await user.tasks.save_file(task.id, file.logical_path, output=tmp_path / "a.txt")
    with pytest.raises(JobFailed, match="needs the grant"):
        await user.download_task(task.id, output=tmp_path / "a.zip")

    async def has_ended():
        await stack.publish(device, b"x")
        try:
            await anext(updates)
        except Exception as error:
            return "rights have changed" in str(error)

    await eventually(has_ended)


async def test_an_agent_gets_the_same_bytes_only_with_a_grant(stack):
    device = new_device()
    await stack.publish(device, b"$GNTXT,one\r\n", b"$GNTXT,two\r\n")
    await stack.stored(device, 2)
    asked = scope(device, "gnss-raw", today())
    where = {"kind": "gnss-raw", "site": device, "date": today()}

    async with over_http(stack.url, (await stack.admin.tokens.create("USER_AI")).token) as agent:
        await outcomes(stack.admin, [device], start_date=today(), end_date=today())
        hidden = await agent("request_data", **asked)
        absent = await agent("request_data", **asked | {"sites": ["ABSENT"]})
        assert str(hidden).replace(device, "ABSENT") == str(absent)
        assert "needs the grant" in await agent.refusal("read_lines", **where)

        await stack.admin.users.update("USER_AI", add_grants=[f"gnss-raw:{device}"])
        await stack.publish(device, b"$GNTXT,three\r\n")
        await stack.stored(device, 3)
        await agent.fetch(asked, refresh=True)
        assert "$GNTXT,three" in str(await agent("read_lines", **where))
        link = (await agent("get_download_link", **where))["url"]

    assert (await stack.http().get(link)).content == b"$GNTXT,one\r\n$GNTXT,two\r\n$GNTXT,three\r\n"


async def test_without_a_broker_there_is_no_telemetry_and_a_clear_refusal(new_stack):
    async with new_stack() as stack:
        assert "gnss-raw" not in [kind.name async for kind in stack.admin.kinds.list()]
        with pytest.raises(FailedPrecondition, match="needs an MQTT broker"):
            await collect(stack.admin.devices.list())
        assert not await stack.postgres.fetchval("SELECT to_regclass('data_download_device')")
