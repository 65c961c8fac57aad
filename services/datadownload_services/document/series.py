"""A site's stored days of one kind. Each is judged beside the others.

Days arrive in any order, so storing one also judges its neighbours again, without a fetch.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import date, timedelta

from datadownload import v1
from datadownload_services.document.records import Stored, Target
from datadownload_services.kinds.days import LocalDay, tzinfo_of
from datadownload_services.trust import doubts, settling
from datadownload_services.trust.doubts import NEIGHBOURHOOD, StoredDay, doubts_of
from datadownload_services.trust.settling import copied
from datadownload_services.trust.states import DocumentState, Event


def spans_around(days: Iterable[date], *, is_series: bool) -> list[tuple[date, date]]:
    """What a `Series` needs for these days, with the nearest stored day on each side of a span."""
    reach = 2 * NEIGHBOURHOOD if is_series else timedelta()
    spans: list[tuple[date, date]] = []
    for day in sorted(days):
        joins = spans and day - reach <= spans[-1][1] + timedelta(days=1)
        spans.append((spans.pop()[0] if joins else day - reach, day + reach))
    return spans


class Series:
    """It holds current revisions that have rows. `target` is any of its days."""

    def __init__(self, target: Target) -> None:
        self._kind, self._unit_zone = target.kind, target.unit.zone
        self._zone = tzinfo_of(target.unit.zone.name)
        self._records: dict[date, Stored] = {}
        self._days: dict[date, StoredDay] = {}
        self._dates: list[date] = []

    def put(self, day: date, record: Stored) -> None:
        if self._records.pop(day, None):
            self._dates.remove(day)
        if record.row_count:
            self._records[day], self._days[day] = record, self._day(day, record)
            insort(self._dates, day)

    def compare(self, day: date, standing: v1.Standing) -> v1.Standing:
        """A standing of that day, with the doubts that the other days raise."""
        compared, own = copied(standing), self._day(day, Stored(id="", standing=standing))
        place = bisect_left(self._dates, day)
        previous = self._records[self._dates[place - 1]].standing if place else None
        compared.short.CopyFrom(self._short(own))
        compared.missing_column.CopyFrom(doubts.missing_column(standing, previous))
        return compared

    def judged_beside(
        self, changed: Iterable[date], *, judged: Collection[date] = (), may_thaw: bool
    ) -> Iterator[Stored]:
        """Those whose doubts the `changed` days alter. The `judged` have seen them already."""
        near, following = set[date](), dict[date, v1.Standing]()
        for day in (day for day in changed if day in self._records):
            near.update(other for other in self._near(day) if other != day)
            for later in self._dates[(place := bisect_right(self._dates, day)) : place + 1]:
                following[later] = self._records[day].standing
        for day in sorted((near | following.keys()) - set(judged)):
            record = self._records[day]
            if not record.standing.HasField("facts"):
                continue
            short, missing = record.standing.short, record.standing.missing_column
            if day in near:
                short = self._short(self._days[day])
            if day in following:
                missing = doubts.missing_column(record.standing, following[day])
            if (short, missing) != (record.standing.short, record.standing.missing_column):
                standing = copied(record.standing)
                standing.short.CopyFrom(short)
                standing.missing_column.CopyFrom(missing)
                yield self._with_state(record, day, standing, may_thaw=may_thaw)

    def _near(self, day: date) -> list[date]:
        first = bisect_left(self._dates, day - NEIGHBOURHOOD)
        return self._dates[first : bisect_right(self._dates, day + NEIGHBOURHOOD)]

    def _short(self, own: StoredDay) -> v1.Doubt:
        return doubts.short(self._kind, own, map(self._days.__getitem__, self._near(own.day.date)))

    def _with_state(
        self, record: Stored, day: date, standing: v1.Standing, *, may_thaw: bool
    ) -> Stored:
        unit = v1.Unit(date=day.isoformat(), zone=self._unit_zone)
        event = settling.verdict(self._kind, unit, standing)
        is_doubted_now = record.state is DocumentState.FROZEN and event is not Event.SETTLE
        if is_doubted_now and may_thaw and not doubts_of(record.standing):
            event, standing.was_final = Event.THAW, True
        return replace(record, standing=standing, state=record.after(event))

    def _day(self, day: date, record: Stored) -> StoredDay:
        local, standing, checked = LocalDay(day, self._zone), record.standing, record.check_time
        facts = standing.facts if standing.HasField("facts") else v1.Facts(count=record.row_count)
        return StoredDay(local, facts, bool(checked and checked >= local.end))
