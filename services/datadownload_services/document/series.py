"""A site's stored days of one kind, around one of them. Each is judged beside the others.

Days arrive in any order, so storing one also judges its neighbours again, without a fetch.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date

from datadownload import v1
from datadownload_services.document.records import Stored, Target
from datadownload_services.kinds.days import LocalDay, tzinfo_of
from datadownload_services.trust import doubts, settling
from datadownload_services.trust.doubts import NEIGHBOURHOOD, StoredDay, doubts_of
from datadownload_services.trust.settling import copied


class Series:
    """`others` are current revisions with rows: those within two neighbourhoods of the target's
    day, and the nearest on each side.
    """

    def __init__(self, target: Target, others: Iterable[tuple[date, Stored]]) -> None:
        self._target = target
        self._zone = tzinfo_of(target.unit.zone.name)
        self._others = dict(others)
        self._days = [self._day(day, record) for day, record in self._others.items()]

    def compare(self, standing: v1.Standing) -> v1.Standing:
        """A standing of the target's own day, with the doubts that the other days raise."""
        compared = copied(standing)
        if self._target.kind.daily:
            own = self._day(self._date, Stored(id="", standing=standing))
            earlier = max((day for day in self._others if day < self._date), default=None)
            previous = self._others[earlier].standing if earlier else None
            compared.short.CopyFrom(doubts.short(self._target.kind, own, self._days))
            compared.missing_column.CopyFrom(doubts.missing_column(standing, previous))
        return compared

    def judged_beside(self, own: Stored, *, may_thaw: bool) -> Iterator[Stored]:
        """Those of the others whose doubts change, now that the target's day is `own`."""
        if not (own.row_count and self._others):
            return
        kind, days = self._target.kind, [*self._days, self._day(self._date, own)]
        following = min((day for day in self._others if day > self._date), default=None)
        for stored, (day, record) in zip(self._days, self._others.items(), strict=True):
            if not record.standing.HasField("facts"):
                continue
            short, missing = record.standing.short, record.standing.missing_column
            if abs(day - self._date) <= NEIGHBOURHOOD:
                short = doubts.short(kind, stored, days)
            if day == following:
                missing = doubts.missing_column(record.standing, own.standing)
            if (short, missing) != (record.standing.short, record.standing.missing_column):
                standing = copied(record.standing)
                standing.short.CopyFrom(short)
                standing.missing_column.CopyFrom(missing)
                yield self._with_state(record, day, standing, may_thaw=may_thaw)

    def _with_state(
        self, record: Stored, day: date, standing: v1.Standing, *, may_thaw: bool
    ) -> Stored:
        unit = v1.Unit(date=day.isoformat(), zone=self._target.unit.zone)
        state = settling.state_of(self._target.kind, unit, standing)
        if record.state == "frozen" and state != "frozen":
            # It passed for sound only for want of the days that have now come.
            if may_thaw and not doubts_of(record.standing):
                standing.was_final = True
            else:
                state = "frozen"
        return replace(record, standing=standing, state=state)

    @property
    def _date(self) -> date:
        return date.fromisoformat(self._target.unit.date)

    def _day(self, day: date, record: Stored) -> StoredDay:
        local, standing = LocalDay(day, self._zone), record.standing
        facts = standing.facts if standing.HasField("facts") else v1.Facts(count=record.row_count)
        return StoredDay(local, facts, bool(record.check_time and record.check_time >= local.end))
