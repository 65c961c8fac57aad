from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pytest

from datadownload import v1
from datadownload_services.kinds import mqtt_log, power_flow
from datadownload_services.kinds.days import LocalDay, tzinfo_of
from datadownload_services.trust import doubts, settling
from datadownload_services.trust.states import Event

KIND = power_flow.KIND
DECLARED = replace(KIND, usual_interval=0)
UNIT = v1.Unit(date="2026-06-01", zone=v1.Zone(name="UTC"))


def day(count, interval=300, later=0, is_finished=True, first=date(2026, 6, 1)):
    local = LocalDay(first + timedelta(later), tzinfo_of("Europe/Rome"))
    return doubts.StoredDay(local, v1.Facts(count=count, interval=interval), is_finished)


def week(*counts, **options):
    return [day(count, later=later, **options) for later, count in enumerate(counts, 1)]


@pytest.mark.parametrize(
    ("kind", "own", "others", "expected"),
    [
        (KIND, day(260), [], None),
        (KIND, day(259), [], 288),
        (KIND, day(250, first=date(2026, 3, 29)), [], None),
        (KIND, day(265, first=date(2026, 10, 25)), [], 300),
        (KIND, day(100, is_finished=False), [], None),
        (KIND, day(168), week(170, 166), 288),
        (KIND, day(168), week(170, 166, 172), None),
        (KIND, day(100), week(170, 166, 172), 170),
        (KIND, day(100), week(0, 0, 0, 0, 288), 288),
        (KIND, day(100), week(100, 100, 100, is_finished=False), 288),
        (KIND, day(100), [day(100, later=later) for later in (8, 9, -8)], 288),
        (KIND, day(144), week(96, 96, 96, interval=900), 288),
        (KIND, day(1, 0), week(1, 1, 1, interval=0), 288),
        (DECLARED, day(1, 0), week(1, 1, 1, interval=0), None),
        (DECLARED, day(1, 0), week(24, 24, 24, interval=3600), 24),
        (DECLARED, day(1, 86_400, first=date(2026, 3, 29)), [], None),
        (replace(KIND, min_coverage=0.3), day(100), [], None),
        (mqtt_log.KIND, day(2), week(288, 288, 288), None),
    ],
    ids=range(18),
)
def test_a_day_is_short_beside_its_interval_and_its_neighbours(kind, own, others, expected):
    short = v1.Doubt(reason="short", rows=own.facts.count, expected_rows=expected)

    assert doubts.short(kind, own, others) == (short if expected else v1.Doubt())


def test_a_column_is_missed_only_if_the_day_before_had_values_in_it():
    today = v1.Standing(facts={"absent_columns": ["a", "b", "c"]}, optional_columns=["c"])
    before = v1.Standing(facts={"count": 1, "null_columns": ["b"]})

    assert doubts.missing_column(today, before) == v1.Doubt(reason="missing_column", detail="a")
    assert doubts.missing_column(today, None) == v1.Doubt()


@pytest.mark.parametrize(
    ("count", "values", "reason"),
    [(90, 900, ""), (0, 0, "vanished"), (24, 240, "vanished"), (100, 500, "vanished")],
)
def test_data_has_vanished_when_rows_or_values_have(count, values, reason):
    held, fetched = v1.Facts(count=100, values=1000), v1.Facts(count=count, values=values)

    assert doubts.vanished(KIND, held, fetched).reason == reason


def test_a_quiet_day_costs_a_handful_of_requests_and_then_freezes():
    standing, now, fetched = v1.Standing(), datetime(2026, 6, 2, tzinfo=UTC), []
    while not fetched or settling.verdict(KIND, UNIT, standing) is not Event.SETTLE:
        fetch = settling.Fetch(KIND, UNIT, v1.DayRules(), now, v1.Facts())
        standing = fetch.stored_over(standing, is_same=True)
        fetched.append(f"{now:%m-%d}")
        now = settling.recheck_time(KIND, UNIT, standing) or now + timedelta(days=1)

    assert fetched == ["06-02", "06-03", "06-04", "06-06", "06-10", "06-18", "07-01"]
