"""What the simulated terminals send, as two independent parsers read it."""

import io
import math
from datetime import UTC, datetime, timedelta

import pytest
from pynmeagps import NMEAReader, haversine, llh2ecef
from pyrtcm import RTCMReader

from datadownload_services.local.demo.terminals import rtcm
from datadownload_services.local.demo.terminals.fleet import BASE, TERMINALS, TRACTOR, VAN

NOON = datetime(2026, 3, 10, 12, 1, tzinfo=UTC)


def sentences(terminal, time):
    text = terminal.payload(time).partition(b"\xd3")[0]
    return [NMEAReader.parse(line) for line in text.splitlines(keepends=True)]


def first(terminal, time, name):
    return next(found for found in sentences(terminal, time) if found.msgID == name)


@pytest.mark.parametrize("terminal", TERMINALS, ids=lambda terminal: terminal.id)
def test_every_terminal_reports_a_position_near_its_home_at_any_hour(terminal):
    for time in (NOON + timedelta(hours=hours) for hours in range(0, 24, 3)):
        names = {found.msgID for found in sentences(terminal, time)}
        assert names == {"GGA", "RMC", "GSA", "GSV", "GST"}
        gga, rmc = first(terminal, time, "GGA"), first(terminal, time, "RMC")
        assert datetime.combine(rmc.date, gga.time, UTC) == time
        assert haversine(gga.lat, gga.lon, terminal.home.latitude, terminal.home.longitude) < 1
        assert gga.numSV >= 4


def test_a_rover_moves_as_fast_as_it_says():
    here, there = (first(TRACTOR, NOON + timedelta(seconds=n), "RMC") for n in (0, 1))
    metres = math.dist(*(llh2ecef(at.lat, at.lon, 0) for at in (here, there)))
    assert metres > 0.5
    assert metres == pytest.approx(here.spd * 1852 / 3600, abs=0.1)


def test_one_terminal_loses_its_fix_and_gets_it_back():
    reports = [first(VAN, NOON + timedelta(seconds=n), "GGA") for n in (50, 70, 90, 110)]
    assert [report.quality for report in reports] == [5, 0, 1, 5]
    assert (reports[1].lat, reports[1].lon, reports[1].numSV) == ("", "", 0)


def test_the_base_station_sends_its_position_and_what_it_observes():
    epoch = BASE.epoch(NOON)
    frames = rtcm.frames(epoch)
    assert BASE.payload(NOON).endswith(frames)
    station, *observed = (parsed for _, parsed in RTCMReader(io.BytesIO(frames), quitonerror=2))
    home = llh2ecef(BASE.home.latitude, BASE.home.longitude, BASE.home.height)
    assert pytest.approx(home, abs=0.001) == (station.DF025, station.DF026, station.DF027)
    assert [message.identity for message in observed] == ["1074", "1084", "1094", "1124"]
    for message, sightings in zip(observed, epoch.sky.values(), strict=True):
        milliseconds = message.DF397_01 + message.DF398_01 + message.DF400_01
        assert milliseconds * 299_792.458 == pytest.approx(sightings[0].distance, abs=0.1)
        assert (message.NSat, message.DF403_01) == (len(sightings), sightings[0].cn0)
