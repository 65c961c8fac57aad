import asyncio
from collections import Counter
from contextlib import aclosing
from datetime import UTC, datetime

import pytest

from datadownload import v1
from datadownload.errors import InvalidArgument, NotFound, PermissionDenied
from datadownload_services.runtime.rpc.paging import make_token
from datadownload_services.telemetry.store import parse_results
from tests.support.broker import new_device
from tests.support.gnss import gga, nmea, rmc, rtcm
from tests.support.public_data import public_file
from tests.support.waiting import PATIENCE, collect, eventually
from tests.telemetry.parsing import (
    PARSING,
    events_of,
    keys,
    messages_of,
    pages,
    put,
    put_each,
    replay,
    service,
    settled,
    state_of,
)

GSV = "GAGSV,1,1,01,09,40,120,38,7"


@pytest.fixture(scope="module")
async def shared(new_telemetry):
    async with new_telemetry(roles=PARSING) as running:
        yield running


@pytest.fixture
def stack(shared, logged_errors):
    return shared


async def parsed(stack, *payloads):
    device = new_device()
    await put(stack, device, *payloads)
    await settled(stack)
    return device


def epoch(second):
    time = f"1200{second:02}"
    return nmea(rmc(time, "010324"), gga(time), GSV) + rtcm(1005)


async def test_the_public_log_gives_its_known_events(stack):
    device = await parsed(stack, public_file("pygpsdata-rtcm3.log").read_bytes())

    events = await events_of(stack, device)
    assert Counter(event.type for event in events) == {
        "nmea_gga": 157,
        "nmea_rmc": 157,
        "nmea_gsa": 785,
        "nmea_gsv": 3247,
        "rtcm_summary": 1,
    }
    assert {event.time.ToDatetime().date().isoformat() for event in events} == {"2022-02-08"}
    counts = {entry.message_type: entry.count for entry in events[-1].rtcm.types}
    assert sorted(counts) == [1005, 1077, 1087, 1097, 1127, 1230, 4072]
    assert sum(counts.values()) == 1106
    state = await state_of(stack, device)
    assert (round(state.latitude, 3), round(state.longitude, 3)) == (32.066, 34.774)
    assert {seen.constellation for seen in state.signal.satellites} == {
        "GPS",
        "GLONASS",
        "Galileo",
        "BeiDou",
    }


async def test_the_public_frame_with_a_bad_crc_costs_only_itself(stack):
    device = await parsed(stack, public_file("pygpsdata-MIXED-RTCM3BADCRC.log").read_bytes())

    sentence, summary = await events_of(stack, device)
    assert (sentence.type, summary.type) == ("nmea_rmc", "rtcm_summary")
    assert sum(entry.count for entry in summary.rtcm.types) == 6
    assert 1005 not in [entry.message_type for entry in summary.rtcm.types]


async def test_a_device_has_its_state_alone_and_in_the_list(stack):
    device, silent = await parsed(stack, epoch(1)), await parsed(stack, b"noise", b"")

    state = await state_of(stack, device)
    listed = await service(stack.admin).list_devices(v1.ListDevicesRequest())

    assert state.event_time.ToJsonString() == "2024-03-01T12:00:01Z"
    assert (state.fix, state.latitude, state.altitude) == (v1.FIX_SINGLE, 48.1173, 545.4)
    assert [seen.id for seen in state.signal.satellites] == [9]
    by_id = {found.id: found for found in listed.devices}
    state.signal.ClearField("satellites")
    assert by_id[device].state == state
    assert not by_id[silent].HasField("state")
    assert {found.state for found in await messages_of(stack, silent)} == {v1.PARSE_STATE_SUCCEEDED}


@pytest.mark.parametrize("newest_first", [False, True])
async def test_events_page_by_time_and_then_by_arrival(stack, newest_first):
    device = await parsed(stack, epoch(2), epoch(0), epoch(2), epoch(1))

    events = await events_of(stack, device, page_size=3, newest_first=newest_first)

    order = [(event.time.seconds, event.message_id, event.position) for event in events]
    assert len(set(order)) == 16
    assert order == sorted(order, reverse=newest_first)


@pytest.mark.parametrize("newest_first", [False, True])
async def test_events_are_chosen_by_type_and_by_a_range_without_its_end(stack, newest_first):
    device = await parsed(stack, *map(epoch, range(5)))
    start, end = (datetime(2024, 3, 1, 12, 0, second, tzinfo=UTC) for second in (1, 3))

    events = await events_of(
        stack,
        device,
        types=["nmea_rmc", "rtcm_summary", "nmea_rmc"],
        start=start,
        end=end,
        page_size=1,
        newest_first=newest_first,
    )

    expected = [(second, type_) for second in (1, 2) for type_ in ("nmea_rmc", "rtcm_summary")]
    found = [(event.time.seconds % 60, event.type) for event in events]
    assert found == sorted(expected, reverse=newest_first)


async def test_a_page_of_huge_events_is_cut_short_and_goes_on(stack):
    device = await parsed(stack, *[b"".join(rtcm(number, b"") for number in range(4096))] * 8)

    request = v1.ListDeviceEventsRequest(id=device)
    found = await pages(service(stack.admin).list_device_events, request)

    assert len(found) > 1
    assert [len(event.rtcm.types) for page in found for event in page.events] == [4096] * 8


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"types": ["gga"]}, "types: 'gga' is not in nmea_gga"),
        ({"page_token": make_token("9" * 30 + " 1 1 A")}, "pageToken"),
        ({"start": {"seconds": 2}, "end": {"seconds": 1}}, "end: is before"),
    ],
)
async def test_a_bad_request_for_events_names_its_field(stack, fields, words):
    device = await parsed(stack, epoch(0))
    request = v1.ListDeviceEventsRequest(id=device, **fields)

    with pytest.raises(InvalidArgument, match=words):
        await service(stack.admin).list_device_events(request)


async def test_messages_page_as_they_arrived(stack):
    device = await parsed(stack, *[b"x" * size for size in range(5)])

    found = await messages_of(stack, device, page_size=2)
    within = await messages_of(
        stack, device, start=found[1].receive_time, end=found[3].receive_time, page_size=1
    )

    assert [(message.size, message.attempts) for message in found] == [(n, 1) for n in range(5)]
    assert (found[0].topic, found[0].sha256[:8]) == (stack.topic(device), "e3b0c442")
    assert within == found[1:3]
    assert not await messages_of(stack, device, state=v1.PARSE_STATE_FAILED)


async def test_a_user_reads_only_granted_devices_and_replays_none(stack):
    granted, other = await parsed(stack, epoch(0)), await parsed(stack, epoch(0))
    calls = service(await stack.user(grants=[f"gnss-raw:{granted}"]))

    async with aclosing(calls.watch_devices(v1.WatchDevicesRequest())) as lists:
        assert [found.id for found in (await anext(lists)).devices] == [granted]
    assert (await calls.list_device_events(v1.ListDeviceEventsRequest(id=granted))).events
    for refused in (
        calls.get_device(v1.GetDeviceRequest(id=other)),
        calls.list_device_events(v1.ListDeviceEventsRequest(id=other)),
        calls.list_device_messages(v1.ListDeviceMessagesRequest(id=other)),
        calls.list_device_messages(v1.ListDeviceMessagesRequest(id="\0")),
        anext(calls.watch_device(v1.WatchDeviceRequest(id=other))),
    ):
        with pytest.raises(NotFound):
            await refused
    with pytest.raises(PermissionDenied):
        await calls.replay_messages(v1.ReplayMessagesRequest(device_id=granted))


async def test_the_watched_list_follows_a_change_of_state(stack):
    device = await parsed(stack, epoch(0))
    request = v1.WatchDevicesRequest(search=device)

    async with (
        asyncio.timeout(PATIENCE),
        aclosing(service(stack.admin).watch_devices(request)) as it,
    ):
        first = await anext(it)
        await put(stack, device, nmea(rmc("120001", "010324", mode="R")))
        while (await anext(it)).devices[0].state.fix != v1.FIX_RTK_FIXED:
            pass

    assert first.devices[0].state.fix == v1.FIX_SINGLE


async def test_a_watch_gives_each_new_event_once_in_bounded_updates(stack):
    device = await parsed(stack, epoch(0))
    updates = service(stack.admin).watch_device(v1.WatchDeviceRequest(id=device))
    sizes, seen = [], []

    async with asyncio.timeout(PATIENCE), aclosing(updates):
        first = await anext(updates)
        await put(stack, device, nmea(GSV) * 1100, b"noise", epoch(1))
        await settled(stack)
        await replay(stack, device_id=device)
        await settled(stack)
        await put(stack, device, nmea(gga("")))
        while not seen or seen[-1].type != "nmea_gga":
            events = (await anext(updates)).events
            sizes.append(len(events))
            seen += events

    assert first.device.state.HasField("latitude")
    assert not first.events
    assert max(sizes) == 500
    assert keys(seen) == sorted(keys(await events_of(stack, device)))[4:]


async def test_a_replay_replaces_events_and_is_audited(stack):
    device = await parsed(stack, *map(epoch, range(3)))
    before, state = await events_of(stack, device), await state_of(stack, device)
    second = (await messages_of(stack, device))[1]
    # As if an earlier release had read them differently, and had found one more.
    await stack.postgres.execute(
        "UPDATE data_download_device_event SET position = position + 10, talker = 'XX'"
        " WHERE message_id = $1",
        second.id,
    )

    assert await replay(stack, device_id=device, start=second.receive_time) == 2
    await settled(stack)

    assert await events_of(stack, device) == before
    assert await state_of(stack, device) == state
    [entry] = await eventually(lambda: collect(stack.admin.audit.list(target=device)))
    assert (entry.action, entry.detail[:18]) == ("device.replay", "2 messages from 20")
    with pytest.raises(NotFound):
        await replay(stack, device_id="unknown")


async def test_a_replay_of_every_device_goes_page_by_page(stack, monkeypatch):
    monkeypatch.setattr(parse_results, "_REPLAY_PAGE", 2)
    devices, start = [new_device() for _ in range(3)], stack.clock()
    await put_each(stack, [(device, epoch(n)) for n in range(3) for device in devices])
    await settled(stack)

    assert await replay(stack, start=start) == 9
    assert await replay(stack, start=start, only_failed=True) == 0
    assert await replay(stack, end=datetime(2020, 1, 1, tzinfo=UTC)) == 0
