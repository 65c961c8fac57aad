"""The doubts that come from comparing a day with the site's other days, or with what we hold."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from statistics import median_low

from datadownload import v1
from datadownload_services.kinds.days import LocalDay
from datadownload_services.kinds.kind import Kind

NEIGHBOURHOOD = timedelta(days=7)
REFUSED = "refused"
GAP = "gap"

_FEWEST_NEIGHBOURS = 3


@dataclass(frozen=True)
class StoredDay:
    day: LocalDay
    facts: v1.Facts
    # Its last fetch began after its end.
    is_finished: bool


def doubts_of(standing: v1.Standing) -> list[v1.Doubt]:
    compared = (standing.short, standing.missing_column, standing.vanished)
    return [*standing.facts.doubts, *(doubt for doubt in compared if doubt.reason)]


def refused_facts(reason: str) -> v1.Facts:
    """Of a stored body that today's rules would not take."""
    return v1.Facts(doubts=[v1.Doubt(reason=REFUSED, detail=reason)])


def told_by_source(facts: v1.Facts) -> list[v1.Doubt]:
    """Those that no look at the body would find again."""
    return [doubt for doubt in facts.doubts if doubt.reason == GAP]


def short(kind: Kind, stored: StoredDay, others: Iterable[StoredDay]) -> v1.Doubt:
    """An inverter that reports only by daylight is as short on every day, so that is no doubt."""
    facts, day = stored.facts, stored.day
    if not (kind.is_series and stored.is_finished and facts.count):
        return v1.Doubt()
    interval = facts.interval or kind.usual_interval
    expected = [max(round((day.end - day.start).total_seconds() / interval), 1)] if interval else []
    if expected and facts.count >= kind.min_coverage * expected[0]:
        return v1.Doubt()
    # An empty day says nothing of what a day holds: the device was offline.
    usual = [
        other.facts.count * max(round(other.facts.interval / interval) if interval else 1, 1)
        for other in others
        if other.is_finished
        and other.facts.count
        and timedelta() < abs(other.day.date - day.date) <= NEIGHBOURHOOD
    ]
    # Where the kind has a usual interval, one row is never a whole day.
    if len(usual) >= _FEWEST_NEIGHBOURS and (facts.interval or not kind.usual_interval):
        expected.append(median_low(usual))
    if expected and facts.count < kind.min_coverage * min(expected):
        return v1.Doubt(reason="short", rows=facts.count, expected_rows=min(expected))
    return v1.Doubt()


def missing_column(standing: v1.Standing, previous: v1.Standing | None) -> v1.Doubt:
    if previous is None or not previous.facts.count:
        return v1.Doubt()
    excused = {*previous.facts.null_columns, *standing.optional_columns}
    missing = [label for label in standing.facts.absent_columns if label not in excused]
    return v1.Doubt(reason="missing_column", detail=", ".join(missing)) if missing else v1.Doubt()


def vanished(kind: Kind, held: v1.Facts, fetched: v1.Facts) -> v1.Doubt:
    """Vendors prune and roll up old data."""
    least = kind.min_coverage
    is_nothing = (held.count and not fetched.count) or (held.values and not fetched.values)
    if is_nothing or fetched.count < least * held.count or fetched.values < least * held.values:
        return v1.Doubt(reason="vanished", rows=fetched.count, expected_rows=held.count)
    return v1.Doubt()


def spoiled(held: v1.Facts, fetched: v1.Facts) -> v1.Doubt:
    """A sound body has vanished too if what comes in its place is broken, or of another day."""
    if held.values and fetched.doubts and not held.doubts:
        return v1.Doubt(reason="vanished", rows=0, expected_rows=held.count)
    return v1.Doubt()
