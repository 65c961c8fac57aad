from datetime import datetime

import pytest
from pynmeagps import NMEAReader

from datadownload import v1
from datadownload_services.telemetry.gnss import events
from datadownload_services.telemetry.gnss.events import event_message, parse
from datadownload_services.telemetry.gnss.sentences import read_sentence
from datadownload_services.telemetry.gnss.splitter import split
from tests.support.gnss import gga, nmea, rmc, rtcm
from tests.support.public_data import public_file

NOON = datetime.fromisoformat("2026-06-15T12:00Z")
GSV = "GAGSV,1,1,01,09,40,120,38,7"


def event_of(text):
    [event] = parse(nmea(text), NOON).events
    return event_message(event, "device", 1, 0)


def times(*texts, arrival="2026-06-15T12:00Z"):
    found = parse(nmea(*texts), datetime.fromisoformat(arrival)).events
    return [event.time.isoformat().removesuffix("+00:00") for event in found]


def test_gga_gives_every_field():
    event = event_of("GPGGA,120000.25,3351.138,S,07039.072,W,4,12,0.7,-26.4,M,-28.2,M,1.5,0136")

    assert (event.type, event.talker) == ("nmea_gga", "GP")
    assert event.time.ToJsonString() == "2026-06-15T12:00:00.250Z"
    assert event.gga == v1.Gga(
        latitude=-33.8523,
        longitude=-70.6512,
        altitude=-26.4,
        quality=4,
        satellites_used=12,
        hdop=0.7,
        geoid_separation=-28.2,
        correction_age_seconds=1.5,
        station="0136",
    )


def test_rmc_and_gst_give_every_field():
    assert event_of("BDRMC,120000,A,4830,N,01115,E,22.4,84.4,010324,,,R,V").rmc == v1.Rmc(
        latitude=48.5, longitude=11.25, valid=True, speed_knots=22.4, course=84.4, mode="R"
    )
    assert event_of("GNGST,120000,1,2,3,4,5,6,7").gst == v1.Gst(
        rms=1,
        semi_major=2,
        semi_minor=3,
        orientation=4,
        latitude_error=5,
        longitude_error=6,
        altitude_error=7,
    )


@pytest.mark.parametrize(
    ("fields", "signal_id"),
    [
        ("09,40,120,38,7", 7),
        ("09,40,120,38,B", 11),
        ("09,40,120,38", None),
        ("09,40,120,38,,,,,,,,,,,,,0", 0),
        ("09,40.2,119.8,38.0,7", 7),
    ],
)
def test_a_signal_id_is_no_satellite(fields, signal_id):
    assert event_of(f"GAGSV,1,1,01,{fields}").gsv == v1.Gsv(
        sentence_count=1,
        sentence_number=1,
        satellites_in_view=1,
        satellites=[v1.Satellite(id=9, elevation=40, azimuth=120, cn0=38)],
        signal_id=signal_id,
    )


@pytest.mark.parametrize(
    ("fields", "system_id"),
    [
        ("5,7,,,,,,,,,,,2.5,1.5,2", None),
        ("5,7,,,,,,,,,,,2.5,1.5,2,4", 4),
        ("5,7,,,,,,,,,,,2.5,1.5,2,", None),
        ("5,7,2.5,1.5,2.0", None),
        ("5,7,,,,,,,,,,,,,,,2.5,1.5,2.0,1", 1),
    ],
)
def test_gsa_may_have_any_number_of_places(fields, system_id):
    assert event_of(f"GNGSA,A,3,{fields}").gsa == v1.Gsa(
        mode="A", fix_type=3, satellite_ids=[5, 7], pdop=2.5, hdop=1.5, vdop=2, system_id=system_id
    )


@pytest.mark.parametrize(
    "position",
    [",,,", "0000.000,N,00000.000,E", "4807.0,N,,", "9100.0,N,01131.0,E", "4860.0,N,1,E"],
)
def test_no_position_is_not_zero(position):
    assert event_of(f"GNGGA,031500,{position},0,,,,,,,,").gga == v1.Gga(quality=0)


def test_a_fix_at_zero_is_a_position():
    assert event_of("GNGGA,031500,0000.0,N,00000.0,E,1").gga.HasField("latitude")


@pytest.mark.parametrize("altitude", ["nan", "inf", "1e999", "high", "1_0"])
def test_an_unreadable_field_costs_only_itself(altitude):
    found = event_of(gga("120000").replace("545.4", altitude)).gga

    assert (found.HasField("altitude"), found.latitude) == (False, 48.1173)


def test_other_sentences_make_no_event():
    assert not parse(nmea("GNVTG,,T,,M,0.0,N,0.0,K,D", "PGRMC,A,218.8,100"), NOON).events


def test_sentences_after_midnight_are_of_the_new_year():
    found = times(rmc("235958", "311225"), gga("000002"), rmc("000002", "010126"))

    assert found == ["2025-12-31T23:59:58", "2026-01-01T00:00:02", "2026-01-01T00:00:02"]


def test_a_sentence_takes_the_date_of_the_rmc_that_is_nearest_in_time():
    assert times(gga("235959"), rmc("000001", "010126"))[0] == "2025-12-31T23:59:59"
    assert times(rmc("235959", "311225"), gga("000001"))[1] == "2026-01-01T00:00:01"
    after_a_gap = times(rmc("100000", "010324"), gga("150000"), rmc("150000", "050324"))
    assert after_a_gap[1] == "2024-03-05T15:00:00"


@pytest.mark.parametrize(
    ("text", "arrival", "expected"),
    [
        (gga("235959"), "2026-01-01T00:00:03Z", "2025-12-31T23:59:59"),
        (gga("000001"), "2025-12-31T23:59:58Z", "2026-01-01T00:00:01"),
        (gga("230000"), "2026-01-01T08:00:00+09:00", "2025-12-31T23:00:00"),
        (rmc("110000", "310226"), "2026-06-15T12:00Z", "2026-06-15T11:00:00"),
        (gga(""), "2026-06-15T12:00Z", "2026-06-15T12:00:00"),
    ],
)
def test_without_a_date_the_day_is_the_one_nearest_to_arrival(text, arrival, expected):
    assert times(text, arrival=arrival) == [expected]


def test_a_leap_second_and_the_last_century_keep_their_dates():
    assert times(rmc("235960", "311298")) == ["1998-12-31T23:59:59.999999"]


@pytest.mark.parametrize(
    ("date", "day", "receiver_date"),
    [
        ("150507", "2026-12-29", "2007-05-15"),
        ("290987", "2026-12-29", "1987-09-29"),
        ("140846", "2026-12-29", "2046-08-14"),
        ("150407", "2026-11-29", "2007-04-15"),
        ("140407", "2007-04-14", ""),
        ("160507", "2007-05-16", ""),
        ("060180", "1980-01-06", ""),
        ("291226", "2026-12-29", ""),
    ],
    ids=["behind", "twice", "ahead", "held back", "too old", "too new", "cold start", "right"],
)
def test_a_week_number_that_rolled_over_is_put_right(date, day, receiver_date):
    payload = nmea(gga("120000"), rmc("120000", date), GSV) + rtcm(1005)

    found = parse(payload, datetime.fromisoformat("2026-12-29T12:00Z")).events

    assert [event.time.isoformat() for event in found] == [f"{day}T12:00:00+00:00"] * 4
    assert event_message(found[1], "device", 1, 1).rmc.receiver_date == receiver_date


def test_a_rolled_over_receiver_passes_midnight_like_any_other():
    texts = rmc("235958", "140507"), gga("000002"), rmc("000002", "150507")

    found = times(*texts, arrival="2026-12-28T23:59:59Z")

    assert found == ["2026-12-28T23:59:58", "2026-12-29T00:00:02", "2026-12-29T00:00:02"]


def test_a_sentence_without_a_time_belongs_to_the_epoch_that_it_stands_in():
    found = times(GSV, gga("110001"), GSV, gga("110002"), GSV)

    assert [time[-1] for time in found] == list("11122")


def test_all_frames_make_one_summary():
    payload = rtcm(1005) + nmea(gga("110001")) + rtcm(1077) + nmea(gga("110002")) + rtcm(1077)

    *_, summary = found = parse(payload, NOON).events

    assert (len(found), summary.type, summary.time.second) == (3, "rtcm_summary", 2)
    assert summary.body["types"] == [
        {"message_type": 1005, "count": 1, "last_seen_time": "2026-06-15T11:00:01+00:00"},
        {"message_type": 1077, "count": 2, "last_seen_time": "2026-06-15T11:00:02+00:00"},
    ]
    assert parse(rtcm(1005), NOON).events[0].time == NOON


def test_a_payload_with_too_many_sentences_says_where_parsing_stopped(monkeypatch):
    monkeypatch.setattr(events, "MAX_SENTENCES", 3)

    found = parse(nmea(GSV) * 4, NOON)

    assert len(found.events) == 3
    assert found.excess == "too large: only the first 3 sentences were parsed"
    assert not parse(nmea(GSV) * 3, NOON).excess


def test_pynmeagps_reads_the_public_log_the_same_way():
    pieces = split(public_file("pygpsdata-rtcm3.log").read_bytes())
    read = [(text, read_sentence(text)) for text in pieces if isinstance(text, str)]
    compared = [(NMEAReader.parse(nmea(text)), ours.body) for text, ours in read if ours]

    assert len(compared) == 4346
    for theirs, body in compared:
        ours = dict(body)
        for number, satellite in enumerate(ours.pop("satellites", []), 1):
            names = {"id": "svid", "elevation": "elv", "azimuth": "az", "cn0": "cno"}
            for name, its in names.items():
                assert satellite.get(name, "") == getattr(theirs, f"{its}_{number:02}")
        names = {"latitude": "lat", "longitude": "lon", "altitude": "alt", "pdop": "PDOP"}
        for name, its in names.items():
            assert ours.get(name) == pytest.approx(getattr(theirs, its, None), abs=1e-9)
