"""`client.devices` and `datadownload device`, on a stack with a real broker."""

import asyncio
import hashlib
import json
import os
import sys
from contextlib import aclosing
from datetime import UTC
from pathlib import Path

import pytest

from datadownload import FailedPrecondition, NotFound, PermissionDenied, v1
from datadownload_services.local.demo.terminals.fleet import TERMINALS
from tests.client.commands import Commands
from tests.support.broker import new_device
from tests.support.terminals import BASE, ODD_IDS, at, gga, report
from tests.support.waiting import collect, eventually


@pytest.fixture(params=["rest", "grpc"])
def url(request, telemetry):
    return telemetry.url if request.param == "rest" else telemetry.grpc


@pytest.fixture
def admin_cli(telemetry):
    return Commands(telemetry.url, telemetry.admin_token)


async def test_a_granted_device_is_listed_read_watched_and_saved(telemetry, url):
    device, first, second = new_device(), BASE.payload(at(0)), gga(at(1), 48.5, -11.25)
    devices = (await telemetry.user(grants=[f"gnss-raw:{device}"], url=url)).devices
    await report(telemetry, device, first)
    assert [found.id async for found in devices.list()] == [device]
    assert (await devices.get(device)).state.fix == v1.FIX_RTK_FIXED

    async with aclosing(devices.watch(device)) as updates:
        assert (await anext(updates)).device.state.latitude == pytest.approx(BASE.home.latitude)
        await report(telemetry, device, second)
        update = await anext(update async for update in updates if update.events)
    assert [event.gga.longitude for event in update.events] == [-11.25]

    positions = await collect(devices.events(device, types="nmea_gga", newest_first=True))
    assert [event.time.ToDatetime(UTC) for event in positions] == [at(1), at(0)]
    assert await collect(devices.events(device, start=at(1))) == positions[:1]

    Path("all.txt.part").write_bytes(first[:100])
    await devices.save_raw(device, output="all.txt")
    assert Path("all.txt").read_bytes() == first + second
    between = (await collect(devices.messages(device)))[1].receive_time.ToDatetime(UTC)
    await devices.save_raw(device, end=between, output="first.txt")
    assert Path("first.txt").read_bytes() == first
    link = await devices.link(device, start=between)
    assert (await telemetry.http().get(link.url)).content == second


async def test_a_user_without_the_grant_gets_nothing_by_any_call(telemetry, url):
    device = new_device()
    await report(telemetry, device, gga(at(0), 1, 2))
    devices = (await telemetry.user(grants=[f"gnss-raw:{device}0", "ems-log:*"], url=url)).devices
    assert await collect(devices.list()) == await collect(devices.list(search=device)) == []
    for call in (
        lambda: devices.get(device),
        lambda: collect(devices.watch(device)),
        lambda: collect(devices.events(device)),
        lambda: collect(devices.messages(device)),
        lambda: devices.save_raw(device, output="raw.txt"),
    ):
        with pytest.raises(NotFound):
            await call()
    assert not list(Path().glob("raw*"))
    assert (await telemetry.http().get((await devices.link(device)).url)).status_code == 404
    with pytest.raises(PermissionDenied):
        await devices.replay(device)


async def test_a_user_without_the_grant_gets_nothing_by_any_command(telemetry):
    device = new_device()
    await report(telemetry, device, gga(at(0), 1, 2))
    cli = Commands(telemetry.url, (await telemetry.user()).token)
    assert await cli.json("device", "list") == []
    for command in (["show"], ["events"], ["watch"], ["messages"], ["download", "-o", "raw.txt"]):
        assert "there is no device" in await cli.error("device", *command, device)
    assert "only an admin" in await cli.error("device", "replay", device)


async def test_a_watch_ends_when_its_grant_is_taken_away(telemetry):
    device = new_device()
    await report(telemetry, device, gga(at(0), 1, 2))
    user = await telemetry.user(grants=["gnss-raw:*"])
    updates = user.devices.watch(device)
    await anext(updates)
    await telemetry.admin.users.update(user.name, remove_grants=["gnss-raw:*"])
    with pytest.raises(NotFound):
        await collect(updates)


async def test_the_commands_show_a_device_and_save_its_bytes(telemetry, admin_cli):
    device, payloads = new_device(), [BASE.payload(at(0)), gga(at(1), 0, -0.5)]
    await report(telemetry, device, *payloads)
    [row] = await admin_cli.table("device", "list", "--search", device.lower())
    assert (row["FIX"], row["LATITUDE"], row["ALTITUDE"]) == ("single", "0.00000000", "0.000")
    assert "1005x1" in (await admin_cli.fields("device", "show", device))["RTCM"]

    events = await admin_cli.table("device", "events", device)
    assert len({event["TYPE"] for event in events}) == 6
    assert "latitude=0.00000000 longitude=-0.50000000" in events[-1]["CONTENT"]
    assert "fix=single" in await admin_cli.line("device", "watch", device, "--limit", 1)
    messages = await admin_cli.table("device", "messages", device, "--state", "succeeded")
    assert [int(message["BYTES"]) for message in messages] == list(map(len, payloads))

    info = await admin_cli.json("device", "download", device, "-o", "raw.txt")
    assert Path("raw.txt").read_bytes() == b"".join(payloads)
    assert info["sha256"] == hashlib.sha256(b"".join(payloads)).hexdigest()
    empty = await admin_cli("device", "download", device, "--end", "2020-01-01", "-o", "none.txt")
    assert "Nothing arrived" in empty.stderr
    backwards = ("--start", "2020-01-02", "--end", "2020-01-01")
    assert "Error: --end: " in await admin_cli.error("device", "events", device, *backwards)

    await admin_cli("device", "replay", status=2)
    assert (await admin_cli.json("device", "replay", device, "--failed"))["replayedCount"] == 0
    assert await admin_cli.line("device", "replay", device) == "2 messages will be parsed again."


async def test_a_device_without_a_fix_has_no_position(telemetry, admin_cli):
    device = new_device()
    await report(telemetry, device, gga(at(0)))
    shown = await admin_cli.fields("device", "show", device)
    assert shown["Fix"] == "none"
    assert not shown.keys() & {"Latitude", "Longitude", "Altitude", "Signals"}


@pytest.mark.parametrize("odd", ODD_IDS)
async def test_an_odd_id_survives_urls_and_terminals(telemetry, admin_cli, odd):
    await report(telemetry, odd, gga(at(0), 1, 2))
    assert (await admin_cli.json("device", "show", odd))["id"] == odd
    watched = await admin_cli.line("device", "watch", odd, "--limit", 1, "--json")
    assert json.loads(watched)["id"] == odd
    listed = (await admin_cli("device", "list", "--search", odd)).stdout
    assert odd.replace("\u202e", r"\u202e") in listed

    await admin_cli("device", "download", odd, "-o", "raw.txt")
    linked = await telemetry.http().get(await admin_cli.line("device", "link", odd))
    assert linked.content == Path("raw.txt").read_bytes()
    # Another test's messages may be there too.
    assert linked.content.endswith(gga(at(0), 1, 2))


async def test_without_a_broker_the_refusal_says_so(user, cli):
    with pytest.raises(FailedPrecondition, match="broker"):
        await collect(user.devices.watch("ANY"))
    assert "broker" in await cli.error("device", "list")


async def test_the_simulated_terminals_publish_until_they_are_stopped(telemetry, broker):
    settings = {**broker.settings, "topic": telemetry.topic("+")}
    variables = {f"DATADOWNLOAD_MQTT__{name.upper()}": text for name, text in settings.items()}
    program = ("-W", "error", "-m", "datadownload_services.local.demo.terminals")

    async def with_a_state():
        devices = telemetry.admin.devices.list(search="DEMO-")
        return {device.id async for device in devices if device.state.fix}

    process = await asyncio.create_subprocess_exec(
        sys.executable, *program, env=os.environ | variables
    )
    try:
        await eventually(with_a_state, equals={terminal.id for terminal in TERMINALS})
    finally:
        process.terminate()
        status = await process.wait()
    assert status == 0
