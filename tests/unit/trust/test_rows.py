from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from datadownload import v1
from datadownload_services.kinds import mqtt_log, power_flow
from datadownload_services.kinds.batches import parts_from_rows
from datadownload_services.kinds.declared import declare_kind
from datadownload_services.runtime.settings import Declaration
from datadownload_services.trust.body import RowsCheck
from datadownload_services.trust.refusal import Refusal

COLUMNS = {"at": "time", "kw": "number", "device": "text"}
SERIES = declare_kind("series", Declaration(columns=COLUMNS, samples=True))
EVENTS = declare_kind("events", Declaration(columns=COLUMNS))


def hours(first=0, count=24, **more):
    start = datetime(2026, 6, 1, tzinfo=UTC)
    return [
        {"at": (start + timedelta(hours=n)).isoformat(), "kw": n, **more}
        for n in range(first, first + count)
    ]


def judged(rows, kind=SERIES, day="2026-06-01", zone="UTC", **rules):
    """The facts, and the rows that are kept."""
    unit, table = v1.Unit(date=day, zone=v1.Zone(name=zone)), kind.tables[-1]
    check = RowsCheck(kind, unit, v1.DayRules(setting="m", **rules))
    for part in parts_from_rows(table, rows):
        check.add(part)
    body = check.finish()
    mask = body.tables[table.name].kept
    kept = rows if mask is None else [r for r, k in zip(rows, mask.to_pylist(), strict=True) if k]
    assert body.row_count == len(kept)
    return body.facts, kept


def kept(rows, *arguments, **options):
    return judged(rows, *arguments, **options)[1]


def reasons(rows, *arguments, **options):
    return [doubt.reason for doubt in judged(rows, *arguments, **options)[0].doubts]


def test_a_sound_day_has_its_interval_and_no_doubt():
    facts, rows = judged(hours(device="A"))

    assert rows == hours(device="A")
    assert facts == v1.Facts(count=24, values=48, interval=3600)
    assert judged(hours(), replace(SERIES, interval=300))[0].interval == 300


@pytest.mark.parametrize(
    ("rows", "rules", "reason"),
    [
        (hours(-24, 72), {}, r'47 of 72 rows are of other days.*m\.rows_outside to "drop"'),
        (hours(-1, 25), {}, "1 of 25 rows are of other days, such as 2026-05-31 23:00"),
        (hours(25), {"rows_outside": "drop"}, "no row lies in 2026-06-01"),
        (hours(4000), {"rows_outside": "keep"}, "no row lies in 2026-06-01"),
        ([{"at": "01/06/2026 10:00", "kw": 1}], {}, r"'01/06/2026 10:00'; set m\.time_format"),
        ([{"when": 1, "kw": 1}], {}, r"no row has a time; check m\.columns\.at"),
        (hours(0, 20) + [{"at": "1970-01-01 00:00", "kw": 1}] * 3, {}, "3 of 23 rows .* 1970"),
        ([*hours(), {**hours()[3], "kw": -1}], {}, r'03:00:00 have different.*m\.key to \["at"\]'),
        ([{"at": row["at"], "kW": 1} for row in hours()], {}, "none of the columns kw, device"),
        (
            [{"at": r["at"], "device": "A"} for r in hours()],
            {"key": ["at", "device"]},
            "columns kw;",
        ),
        (hours(), {"key": ["device"]}, "a row has no device"),
        (hours(device="A"), {"key": ["device"]}, r'same device; add "at" to m\.key'),
        (hours(kw=1) + hours(kw=2), {"key": ["at", "device"]}, r"check m\.columns\.device"),
    ],
    ids=range(13),
)
def test_what_is_not_this_whole_day_is_refused_with_the_key_that_settles_it(rows, rules, reason):
    with pytest.raises(Refusal, match=reason):
        judged(rows, **rules)


def test_devices_that_report_seconds_apart_share_one_interval():
    later = [{**row, "at": row["at"].replace(":00+", ":02+")} for row in hours(device="B")]
    replaced = hours(0, 12, device="A") + hours(12, 12, device="B")

    both, _ = judged(hours(device="A") + later, key=["at", "device"])

    assert (both.count, both.interval) == (48, 1800)
    assert judged(replaced, key=["at", "device"])[0].interval == 3600


def test_rows_of_other_days_are_dropped_or_kept_as_the_mapping_says():
    facts, rows = judged(hours(-24, 72), rows_outside="keep")

    assert kept(hours(-24, 72), rows_outside="drop") == hours()
    assert kept(hours(-2400, 4800), rows_outside="drop") == hours()
    assert kept(hours(-23, 72), rows_outside="drop") == hours(1)
    assert (rows, facts.count, facts.values) == (hours(-24, 72), 24, 24)


@pytest.mark.parametrize("kind", [SERIES, EVENTS])
@pytest.mark.parametrize(
    ("rows", "stamps", "day"),
    [
        (hours(0, 25), "", hours()),
        (hours(1, 24), "", hours(1)),
        (hours(24, 1), "", []),
        (hours(0, 25), "end", hours(1)),
        (hours(1, 24), "start", hours(1, 23)),
        (hours(24, 1), "end", hours(24, 1)),
    ],
    ids=range(6),
)
def test_midnight_belongs_to_one_day(kind, rows, stamps, day):
    assert kept(rows, kind, stamps=stamps, ranged=True) == day


def test_an_event_at_the_end_of_a_range_is_left_to_the_next_day():
    events = [hours()[3], hours()[17], *hours(24, 1)]

    assert kept(events, EVENTS, ranged=True) == events[:2]


def test_a_built_in_log_keeps_what_its_upstream_counts_to_the_day():
    rows = [{"deviceTime": row["at"], "logData": "x"} for row in hours(-1, 27)]

    assert kept(rows, mqtt_log.KIND) == rows


def test_a_few_rows_from_a_wrong_clock_keep_their_place_and_are_counted():
    rows = [
        *hours(0, 10),
        {"at": "1970-01-01 00:00", "kw": 1},
        {"at": "?", "kw": 2},
        *hours(12, 12),
    ]

    facts, stored = judged(rows, key=["at"])

    assert (stored, facts.count, facts.untimed_rows) == (rows, 22, 2)


def test_an_hour_that_the_clock_skips_is_no_reason_to_refuse():
    rows = [{"at": f"2026-03-29 {hour:02}:00", "kw": 1} for hour in range(0, 24, 2)]

    facts, stored = judged(rows[:5], day="2026-03-29", zone="Europe/Rome")

    assert (stored, facts.untimed_rows) == (rows[:5], 1)


def test_identical_rows_count_once_but_not_the_two_passes_of_an_hour():
    clock = [{"at": f"2026-10-25 {hour:02}:00", "kw": 0} for hour in (0, 1, 2, 2, *range(3, 24))]
    nothing = [{**row, "kw": float("nan"), "device": "A"} for row in hours(0, 2)]

    assert kept(hours(0, 16) + hours(8, 16)) == hours()
    assert len(kept(nothing * 2)) == 2
    assert kept(clock + clock[6:], day="2026-10-25", zone="Europe/Rome") == clock
    assert kept(clock, day="2026-10-25", zone="Europe/Rome", key=["at"]) == clock


def test_a_key_keeps_the_later_row_and_coverage_counts_instants():
    both, corrected = hours(device="A") + hours(device="B"), {**hours()[3], "device": "A", "kw": -1}

    facts, rows = judged([*both, corrected], key=["at", "device"])

    assert (rows, facts.count) == ([*both[:3], *both[4:], corrected], 24)


def test_power_flow_keeps_two_rows_at_one_instant():
    rows = [{"deviceTime": "2026-06-01 10:00:00", "soc": soc} for soc in (1, 2)]

    assert kept(rows, power_flow.KIND) == rows


def test_an_absent_column_is_told_from_one_of_nulls():
    facts, _ = judged([{**row, "kw": None} for row in hours()])

    assert (facts.absent_columns, facts.null_columns) == (["device"], ["kw", "device"])
    assert [doubt.reason for doubt in facts.doubts] == ["no_values"]


def test_events_of_which_none_lies_in_the_day_are_doubted_and_not_refused():
    assert reasons(hours(4000), EVENTS) == reasons([{"at": "?", "kw": 1}], EVENTS) == ["other_day"]
    assert reasons(hours(4000) + hours(5, 1), EVENTS) == []
