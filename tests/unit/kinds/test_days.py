from datetime import date, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datadownload import v1
from datadownload.errors import InvalidArgument
from datadownload_services.kinds import power_flow
from datadownload_services.kinds.days import (
    LocalDay,
    choose_zone,
    dates_between,
    parse_date,
    today_in,
    tzinfo_of,
)
from datadownload_services.trust.settling import verdict_on_fetch
from datadownload_services.trust.states import Event

quick = settings(max_examples=80, derandomize=True, deadline=None, database=None)
TICK = timedelta(microseconds=1)
# Days on which the clocks change, in every way that they do.
CHANGES = [
    ("Europe/Rome", date(2026, 3, 29), 23),
    ("Europe/Rome", date(2026, 10, 25), 25),
    ("America/Santiago", date(2026, 9, 6), 23),
    ("America/Santiago", date(2026, 4, 4), 25),
    ("America/Havana", date(2025, 11, 2), 25),
    ("Australia/Lord_Howe", date(2026, 4, 5), 24.5),
    ("Antarctica/Troll", date(2025, 10, 26), 26),
]
zones = st.sampled_from(sorted({zone for zone, _, _ in CHANGES} | {"+05:45", "-11:00", "UTC"}))
days = st.one_of(
    st.tuples(zones, st.dates(date(2012, 1, 1), date(2040, 1, 1))),
    st.sampled_from([(zone, day) for zone, day, _ in CHANGES]),
)


@pytest.mark.parametrize(("zone", "day", "hours"), CHANGES)
def test_a_day_lasts_from_midnight_to_midnight_by_the_calendar(zone, day, hours):
    local = LocalDay(day, ZoneInfo(zone))

    assert local.end - local.start == timedelta(hours=hours)


@quick
@given(days)
def test_a_day_holds_exactly_the_instants_that_have_its_date(zoned):
    zone, day = zoned
    local = LocalDay(day, tzinfo_of(zone))

    edges = (local.start - TICK, local.start, local.end - TICK, local.end)
    assert [(today_in(zone, edge) - day).days for edge in edges] == [-1, 0, 0, 1]


@quick
@given(days, st.integers(0, 2))
def test_a_day_freezes_from_the_first_instant_of_the_day_after_next(zoned, days_before):
    zone, day = zoned[0], zoned[1] - timedelta(days_before)
    unit = v1.Unit(date=day.isoformat(), zone=v1.Zone(name=zone))

    boundary = power_flow.KIND.freeze_at(unit)

    assert [(today_in(zone, t) - day).days for t in (boundary - TICK, boundary)] == [1, 2]
    assert (
        verdict_on_fetch(power_flow.KIND, unit, boundary - TICK, is_sound=True) is Event.STAY_OPEN
    )
    assert verdict_on_fetch(power_flow.KIND, unit, boundary, is_sound=True) is Event.SETTLE


@pytest.mark.parametrize(
    ("name", "offset", "chosen"),
    [
        ("Europe/Rome", 9, "Europe/Rome"),
        ("Mars/Olympus", 5.5, "+05:30"),
        (None, "5.75", "+05:45"),
        ("", -3.5, "-03:30"),
        (None, -0.5, "-00:30"),
        ("localtime", 0, "+00:00"),
        ("../UTC", -7, "-07:00"),
    ],
)
def test_the_iana_zone_comes_first_and_then_the_offset(name, offset, chosen):
    source = v1.TIMEZONE_SOURCE_IANA if chosen == name else v1.TIMEZONE_SOURCE_OFFSET

    assert choose_zone(name, offset) == v1.Zone(name=chosen, source=source)


@pytest.mark.parametrize("offset", [None, "", "east", True, float("nan"), 480, [1]], ids=repr)
def test_without_a_zone_or_an_offset_there_is_none(offset):
    assert choose_zone("Mars/Olympus", offset) is None


@pytest.mark.parametrize("text", ["2026-2-3", "20260203", "2026-W06-2", "2026-02-30", "0001-01-01"])
def test_only_a_real_date_in_one_spelling_is_accepted(text):
    with pytest.raises(InvalidArgument, match="startDate"):
        parse_date(text, "startDate")


def test_a_range_includes_both_ends_and_a_leap_day():
    found = dates_between(date(2028, 2, 28), date(2028, 3, 1))

    assert [day.day for day in found] == [28, 29, 1]
