import time
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datadownload import v1
from datadownload_services.kinds.days import LocalDay, tzinfo_of
from datadownload_services.kinds.tables import Field
from datadownload_services.kinds.timeline import Times, micros, with_offsets
from datadownload_services.kinds.times import parse_time
from datadownload_services.sources.time_formats import TimeReader
from tests.unit.kinds.test_days import CHANGES, days

ROME = ZoneInfo("Europe/Rome")
quick = settings(max_examples=80, derandomize=True, deadline=None, database=None)


def raw_times(instants, zone):
    return [f"{instant.astimezone(zone):%Y-%m-%d %H:%M:%S}".encode() for instant in instants]


def whole_day(day, minutes):
    step = timedelta(minutes=minutes)
    return [day.start + step * n for n in range((day.end - day.start) // step)]


def read(raws, zone):
    return Times.read(pa.array(raws, pa.binary()), zone)


def placed(instants, zone, batch_size=2000, **how):
    raws = raw_times(instants, zone)
    batches = [read(raws[n : n + batch_size], zone) for n in range(0, len(raws), batch_size)]
    return Times.joined(batches).instants(**how).to_pylist()


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("2026/6/1 0:05", "2026-06-01T00:05:00"),
        ("2026.06.01 13:05:07,25", "2026-06-01T13:05:07.250000"),
        (" 2026-6-1  1:05 PM ", "2026-06-01T13:05:00"),
        ("2026-06-01 12:05 am", "2026-06-01T00:05:00"),
        ("2026-06-01", "2026-06-01T00:00:00"),
        ("20260601", "2026-06-01T00:00:00"),
        ("20260601130507", "2026-06-01T13:05:07"),
        ("20260601T1305Z", "2026-06-01T13:05:00+00:00"),
        ("2026-06-01_13-05-07", "2026-06-01T13:05:07"),
        ("2026-06-01 13-05", "2026-06-01T13:05:00"),
        ("2026-06-01 13", "2026-06-01T13:00:00"),
        ("2026-06-01T130507", "2026-06-01T13:05:07"),
        ("2026-06-01 13.05", "2026-06-01T13:05:00"),
        ("2026年6月1日 下午1:05", "2026-06-01T13:05:00"),
        ("2026年6月1日 13时05分", "2026-06-01T13:05:00"),
        ("1 June 2026 13:05", "2026-06-01T13:05:00"),
        ("1-Jun-26 13:05", "2026-06-01T13:05:00"),
        ("June 1st, 2026 at 1:05 p.m.", "2026-06-01T13:05:00"),
        ("01/Jun/2026:13:05:07 +0200", "2026-06-01T13:05:07+02:00"),
        ("Mon, 01 Jun 2026 13:05:07 GMT", "2026-06-01T13:05:07+00:00"),
        ("Mon Jun  1 13:05:07 CEST 2026", "2026-06-01T13:05:07+02:00"),
        ("2026-06-01 13:05 CET", "2026-06-01T13:05:00+01:00"),
        ("2026-06-01 13:05 PDT", "2026-06-01T13:05:00-07:00"),
        ("2026-06-01 13:05 GMT+8", "2026-06-01T13:05:00+08:00"),
        ("2026-06-01 13:05:07 +0200 CEST", "2026-06-01T13:05:07+02:00"),
        ("Mon Jun 01 2026 13:05:07 GMT+0200 (Central European Time)", "2026-06-01T13:05:07+02:00"),
        ("2026-06-01T13:05:07+02:00[Europe/Rome]", "2026-06-01T13:05:07+02:00"),
        ("2026-06-01 13:05 (UTC+08:00)", "2026-06-01T13:05:00+08:00"),
        ("2026-06-01 13:05 (CEST)", "2026-06-01T13:05:00+02:00"),
        ("2026-06-01t13:05:07z", "2026-06-01T13:05:07+00:00"),
        ("2026-06-01T13:05:07-12:00", "2026-06-01T13:05:07-12:00"),
        ("June 1, 2026 1 PM", "2026-06-01T13:00:00"),
        ("2026-06-01 11pm", "2026-06-01T23:00:00"),
        ("01-JUN-26 01.05.07.250000 PM", "2026-06-01T13:05:07.250000"),
        ("2026-06-01+02:00", "2026-06-01T00:00:00+02:00"),
        ("2026-06-01 +0530", "2026-06-01T00:00:00+05:30"),
        ("2026-06-01Z", "2026-06-01T00:00:00+00:00"),
        ("2026:06:01 12:00:00", "2026-06-01T12:00:00"),
        ("2026-06-01 12:00:00 Europe/London", "2026-06-01T12:00:00+01:00"),
        ("2026-01-01T12:00[America/Port-au-Prince]", "2026-01-01T12:00:00-05:00"),
        ("2026-10-25 01:30+00:00 Europe/London", "2026-10-25T01:30:00+00:00"),
        ("2026-06-30 24:00", "2026-07-01T00:00:00"),
        ("2026-06-30T24:00:00+02:00", "2026-07-01T00:00:00+02:00"),
    ],
)
def test_a_time_that_begins_with_the_year_or_names_the_month_is_read(text, meant):
    assert parse_time(text, ROME).isoformat() == meant
    assert read([text.encode()], ROME) == Times.of([datetime.fromisoformat(meant)], ROME)


@pytest.mark.parametrize(
    "text",
    [
        *("01/06/2026 13:05", "13.06.2026 13:05", "1780319100", "1780319100000", "13:05", "June"),
        *("2026-06-01 24:30", "2026-06-31", "2026-06-01 13:05 IST", "2026-06-01 13:05 PM"),
        "2026-06-01 13:05 Europe/Atlantis",
        *("2026-06-01 13:05 or so", "9999-12-31 23:59:59", "", "²⁰²⁶-06-01"),
    ],
)
def test_any_other_is_not_guessed_at(text):
    assert parse_time(text, ROME) is None


def test_the_end_of_a_period_is_not_taken_for_an_offset():
    assert parse_time("2026-06-01 13:00-14:00", ROME) is None
    assert read([b"2026-06-01 13:00-14:00"], ROME).local.null_count == 1


def test_an_abbreviation_that_zones_disagree_on_is_the_sites_own():
    zones = ("Asia/Shanghai", "America/Chicago")

    read = [parse_time("2026-06-01 12:00 CST", ZoneInfo(zone)).utcoffset() for zone in zones]

    assert read == [timedelta(hours=8), timedelta(hours=-6)]


def converted(values, time_format, time_zone=None, day="2026-10-25"):
    unit = v1.Unit(date=day, zone=v1.Zone(name="Europe/Rome"))
    field = Field("at", "at", v1.COLUMN_TYPE_LOCAL_TIME)
    zone = time_zone and ZoneInfo(time_zone)
    return TimeReader(field, time_format, zone, unit).in_iso(values)


@pytest.mark.parametrize(
    ("value", "time_format", "meant"),
    [
        (1780319100123456, "epoch_us", "2026-06-01T13:05:00.123456+00:00"),
        ("1780319100123456000", "epoch_ns", "2026-06-01T13:05:00.123456+00:00"),
        (1780319100.5, "epoch", "2026-06-01T13:05:00.500000+00:00"),
        ("1e999999", "epoch", "1e999999"),
        ("NaN", "epoch", "NaN"),
        ("24.06.2026 24:00", "%d.%m.%Y %H:%M", "2026-06-25T00:00:00"),
        ("24.06.2026 24:10", "%d.%m.%Y %H:%M", "24.06.2026 24:10"),
        ("24:00:00", "%H:%M:%S", "2026-10-26T00:00:00"),
        ("25.10.2026 02:30 CET", "%d.%m.%Y %H:%M %Z", "2026-10-25T02:30:00+01:00"),
        ("25.10.2026 02:30 CEST", "%d.%m.%Y %H:%M %Z", "2026-10-25T02:30:00+02:00"),
        ("Jun 1 2026 1:05 PM EDT", "%b %d %Y %I:%M %p %Z", "2026-06-01T13:05:00-04:00"),
        ("01.06.2026 13:05 IST+0530", "%d.%m.%Y %H:%M %Z%z", "2026-06-01T13:05:00+05:30"),
        ("01.06.2026 13:05 IST", "%d.%m.%Y %H:%M %Z", "01.06.2026 13:05 IST"),
    ],
)
@pytest.mark.parametrize("host_zone", ["UTC", "Asia/Kolkata"])
def test_a_format_reads_the_same_on_every_host(monkeypatch, host_zone, value, time_format, meant):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", host_zone)
        time.tzset()
        read = converted([value], time_format)
    time.tzset()

    assert read == [meant]


def test_a_clock_without_a_date_that_runs_up_to_midnight_ends_on_the_next_day():
    rising, falling = (
        converted(c, "%H:%M") for c in (["1:00", "23:00", "0:00"], ["23:00", "1:00", "0:00"])
    )

    assert (rising[-1], falling[-1]) == ("2026-10-26T00:00:00", "2026-10-25T00:00:00")


def test_the_repeated_hour_of_another_zone_than_the_sites_has_both_passes():
    clock = [f"2026-10-25 {hour}:00" for hour in ("00", "01", "01", "02")]

    pages = [converted([text], "iso", "Europe/London") for text in clock]
    raws = [text.encode() for [text] in pages]
    instants = read(raws, ROME).instants(distinct=True)

    stored = with_offsets(pa.array(raws), instants).to_pylist()
    assert [text[11:] for text in stored[1:3]] == [b"01:00:00+01:00", b"01:00:00+00:00"]


def test_a_time_that_another_zone_skips_has_no_instant():
    [text] = converted(["2026-03-29 01:30"], "iso", "Europe/London")

    assert read([text.encode()], ROME).instants().to_pylist() == [None]


@quick
@given(days, st.sampled_from([5, 15, 30]), st.integers(10, 400), st.booleans(), st.booleans())
def test_local_times_in_either_order_map_back_to_their_instants(
    zoned, minutes, batch_size, newest_first, distinct
):
    # A log's rows may share an instant, so a time that simply repeats cannot be told apart.
    day = LocalDay(zoned[1], tzinfo_of(zoned[0]))
    instants = whole_day(day, minutes if distinct else 5)[:: -1 if newest_first else 1]

    assert placed(instants, day.zone, batch_size, distinct=distinct) == list(map(micros, instants))


@pytest.mark.parametrize(("zone", "day"), [change[:2] for change in CHANGES])
@pytest.mark.parametrize("direction", [1, -1])
def test_every_clock_change_is_read_right_in_any_order(zone, day, direction):
    local = LocalDay(day, ZoneInfo(zone))
    instants = whole_day(local, 5)[::direction]
    by_clock = sorted(whole_day(local, 5), key=lambda at: raw_times([at], local.zone))[::direction]

    assert placed(instants, local.zone) == list(map(micros, instants))
    assert placed(by_clock, local.zone, distinct=True) == list(map(micros, by_clock))


def test_each_device_has_its_own_way_through_the_repeated_hour():
    hours = whole_day(LocalDay(date(2026, 10, 25), ROME), 60)
    rows = sorted(
        ((at, d) for at in hours for d in "AB"), key=lambda r: (raw_times(r[:1], ROME), r[1])
    )
    instants, devices = zip(*rows, strict=True)

    assert placed(instants, ROME, distinct=True, groups=devices) == list(map(micros, instants))


def test_log_rows_a_little_out_of_order_stay_in_their_pass_of_the_repeated_hour():
    start = datetime(2026, 10, 25, 0, 30, tzinfo=UTC)
    instants = [start + timedelta(seconds=seconds) for seconds in (0, 0, -20, 600, 3000, 2990)]

    assert placed(instants, ROME) == list(map(micros, instants))


@pytest.mark.parametrize("other", [[], [b"soon"]], ids=["at once", "one by one"])
def test_a_time_with_its_own_offset_is_believed(other):
    times = read([b"2026-01-01T00:00:00+01:00", *other], ZoneInfo("Asia/Tokyo"))

    assert times.local[0].as_py() == micros(datetime(2026, 1, 1, 8))
    assert times.instants()[0].as_py() == micros(datetime(2025, 12, 31, 23, tzinfo=UTC))


def test_a_local_time_that_does_not_exist_has_no_instant():
    times = read([b"2026-03-29 02:30"], ROME)

    assert times.local.to_pylist() == [micros(datetime(2026, 3, 29, 2, 30))]
    assert times.instants().to_pylist() == [None]


def test_a_date_alone_is_the_start_of_a_day_that_has_no_midnight():
    day = LocalDay(date(2026, 9, 6), ZoneInfo("America/Santiago"))

    assert read([b"2026-09-06"], day.zone).instants().to_pylist() == [micros(day.start)]
