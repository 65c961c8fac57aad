"""A receiver whose week number rolled over, in new messages and in those of an earlier release."""

from datetime import timedelta
from importlib import resources

import pytest

from datadownload_services import telemetry
from datadownload_services.runtime.clock import timestamp
from datadownload_services.telemetry.gnss import events
from tests.support.broker import new_device
from tests.support.gnss import gga, nmea, rmc, rtcm
from tests.telemetry.parsing import PARSING, events_of, put, settled, state_of

ERA = timedelta(weeks=1024)
DAY = timedelta(days=1)


@pytest.fixture(scope="module")
async def stack(new_telemetry):
    async with new_telemetry(roles=PARSING) as running:
        yield running


async def reporting(stack, stated):
    """A new device, whose one message has been parsed."""
    time = f"{stated:%H%M%S}.25"
    sentences = gga(time), rmc(time, f"{stated:%d%m%y}"), "GAGSV,1,1,01,09,40,120,38,7"
    await put(stack, device := new_device(), nmea(*sentences) + rtcm(1005) + rtcm(1077))
    await settled(stack)
    return device


async def shown(stack, device):
    found = await events_of(stack, device)
    for event in found:
        event.ClearField("device_id")
        event.ClearField("message_id")
    return found, await state_of(stack, device)


async def test_the_fix_shows_on_the_day_it_was_received(stack):
    now = stack.clock().replace(microsecond=250_000)
    device = await reporting(stack, now - ERA)

    found = await events_of(stack, device, start=timestamp(now - timedelta(minutes=1)))

    assert [event.time for event in found] == [timestamp(now)] * 4
    assert found[1].rmc.receiver_date == f"{now - ERA:%Y-%m-%d}"
    assert (await state_of(stack, device)).event_time == timestamp(now)


@pytest.mark.parametrize("is_archived", [False, True])
async def test_stored_events_and_states_become_what_parsing_gives_now(
    stack, monkeypatch, is_archived
):
    now = stack.clock()
    moved = [now - ERA, now - 2 * ERA, now - ERA - 29 * DAY, now + ERA]
    dates = [*moved, now - ERA - 31 * DAY, now - ERA + DAY, now]
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(events, "in_present_era", lambda sentence, _: sentence)
        stored = [await reporting(stack, date) for date in dates]
    if is_archived:
        purge = "DELETE FROM data_download_raw_message WHERE device_id = ANY($1)"
        await stack.postgres.execute(purge, stored)
    wanted = [await shown(stack, await reporting(stack, date)) for date in dates]
    assert await shown(stack, stored[0]) != wanted[0]

    scripts = (resources.files(telemetry) / "store/migrations").iterdir()
    [script] = [each for each in scripts if each.name.endswith("_week_rollover.sql")]
    await stack.postgres.execute(f"SET LOCAL timezone = 'Europe/Rome'; {script.read_text()}")

    for date, device, (its_events, its_state) in zip(dates, stored, wanted, strict=True):
        found, state = await shown(stack, device)
        if date == now + ERA:
            # A date so far ahead counted in the state as of its arrival already.
            its_state.event_time.CopyFrom(state.event_time)
        assert (found, state) == (its_events, its_state), date


def test_no_migration_is_hidden_by_another_of_its_number():
    numbers = [
        each.name[:4] for each in (resources.files(telemetry) / "store/migrations").iterdir()
    ]
    assert len(set(numbers)) == len(numbers)
