import sys
from collections import Counter
from datetime import UTC, datetime

import pytest

from datadownload_services.telemetry.gnss import splitter
from datadownload_services.telemetry.gnss.events import parse
from datadownload_services.telemetry.gnss.splitter import split
from tests.fuzz.payloads import HOSTILE, check
from tests.support.gnss import framed_rtcm, gga, nmea, rmc, rtcm, ublox
from tests.support.public_data import public_file

GGA, RMC = gga("120000"), rmc("120000", "010324")


@pytest.mark.parametrize(
    "fragment",
    [
        b"\xd3\x00\x40",
        b"\xb5\x62\x01\x07\x40\x00",
        b"$GNGGA,1200",
        nmea(GGA)[:-3],
        nmea(GGA).replace(b"545", b"546"),
        b"$" + GGA.encode() + b"\r\n",
        rtcm(1005)[:-1] + b"\0",
        framed_rtcm(b""),
    ],
)
def test_a_bad_fragment_costs_only_itself(fragment):
    payload = fragment + nmea(GGA, RMC) + fragment + rtcm(1077) + fragment

    assert list(split(payload)) == [GGA, RMC, 1077]


@pytest.mark.parametrize("inside", [b"$GN", nmea(GGA), rtcm(1005)])
def test_nothing_is_found_inside_a_valid_frame(inside):
    assert list(split(rtcm(1077, inside) + ublox(inside) + nmea(RMC))) == [1077, RMC]


def test_a_sentence_needs_no_line_end_and_no_capitals_in_its_checksum():
    text = "GNVTG,,T,,M,0.000,N,0.000,K,A"

    assert list(split(f"${text}*3d${text}*3D".encode())) == [text, text]


def test_the_public_logs_hold_their_known_frames():
    found = Counter(map(type, split(public_file("pygpsdata-rtcm3.log").read_bytes())))
    bad = Counter(map(type, split(public_file("pygpsdata-MIXED-RTCM3BADCRC.log").read_bytes())))

    assert (found[str], found[int], bad[str], bad[int]) == (4661, 1106, 2, 6)


def test_valid_frames_among_noise_are_all_found_and_no_bytes_raise():
    assert [seed for seed in range(300) if not check(seed).is_exact] == []


@pytest.mark.parametrize("pattern", [*HOSTILE, nmea(GGA, RMC), nmea(GGA) + ublox(b"")], ids=repr)
def test_work_grows_in_step_with_the_bytes(pattern, monkeypatch):
    checked = Counter()

    def counting(checksum):
        return lambda data: checked.update(bytes=len(data)) or checksum(data)

    for name in ("crc24q", "nmea_checksum"):
        monkeypatch.setattr(splitter, name, counting(getattr(splitter, name)))
    monkeypatch.setattr(splitter, "_running_sum", counting(splitter._running_sum))

    def calls_a_byte(size):
        payload, calls = pattern * (size // len(pattern)), Counter()
        checked.clear()
        sys.setprofile(lambda _, event, __: calls.update([event]))
        try:
            parse(payload, datetime.now(UTC))
        finally:
            sys.setprofile(None)
        # At most the longest frame, for every second byte.
        assert checked["bytes"] <= len(payload) * 1029 / 2
        return (calls["call"] + calls["c_call"]) / len(payload)

    small, large = calls_a_byte(10_000), calls_a_byte(40_000)

    assert large < min(small * 1.5, 8)
