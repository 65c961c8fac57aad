"""Reads an upstream's times. One that does not parse gives None, and keeps its row."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import pairwise

_EPOCH = datetime(2000, 1, 1)  # noqa: DTZ001
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
# How far out of order log rows may be without being taken for the other pass of a repeated hour.
_JITTER = timedelta(minutes=1)

Times = Sequence[datetime | None]


def parse_time(raw: bytes | None) -> datetime | None:
    # fromisoformat alone would read a date as midnight, and some epoch counts as compact dates.
    if raw is None or len(raw) < 16 or raw[4:5] != b"-":
        return None
    try:
        moment = datetime.fromisoformat(raw.decode())
    except ValueError:
        return None
    return moment if 1 < moment.year < 9999 else None


def utc_times(raws: Sequence[bytes | None]) -> Times:
    """Times without an offset are in UTC."""
    return [
        moment if moment is None or moment.tzinfo else _UTC_EPOCH + (moment - _EPOCH)
        for moment in map(parse_time, raws)
    ]


def _runs_backwards(moments: Sequence[datetime]) -> bool:
    """Only a clear majority counts, since jitter and the clock change also step back."""
    backward = sum(after < before for before, after in pairwise(moments))
    forward = sum(after > before for before, after in pairwise(moments))
    return backward > 4 * forward + 1


class LocalTimeline:
    """Places one column's local times in UTC, batch after batch.

    In the hour that a clock change repeats, a time means the first instant that keeps the column
    in order. With `distinct`, as for a series of samples, no instant is used twice.
    """

    def __init__(self, zone: tzinfo, *, distinct: bool = False) -> None:
        self._zone = zone
        self._slack = -timedelta.resolution if distinct else _JITTER
        self._first: datetime | None = None
        self._previous: datetime | None = None
        self._newest_first = False

    def place(self, raws: Sequence[bytes | None]) -> tuple[Times, Times]:
        """The local times, and the instants."""
        moments = [parse_time(raw) for raw in raws]
        plain = [moment for moment in moments if moment and not moment.tzinfo]
        if plain and len(plain) == len(moments) and (offset := self._steady(plain)) is not None:
            origin = _EPOCH + offset
            instants = [_UTC_EPOCH + (moment - origin) for moment in plain]
            self._first, self._previous = self._first or instants[0], instants[-1]
            return plain, instants
        if self._first is None:
            # Where a day ends in the repeated hour, its very first row needs the direction.
            self._newest_first = _runs_backwards(plain)
        placed = [self._place_one(moment) if moment else (None, None) for moment in moments]
        return [local for local, _ in placed], [instant for _, instant in placed]

    def _steady(self, moments: Sequence[datetime]) -> timedelta | None:
        """The one offset of all these times, if they have one."""
        first, last = min(moments), max(moments)
        offsets = {self._zone.utcoffset(m.replace(fold=f)) for m in (first, last) for f in (0, 1)}
        return offsets.pop() if len(offsets) == 1 and last - first < timedelta(days=2) else None

    def _place_one(self, moment: datetime) -> tuple[datetime, datetime]:
        if moment.tzinfo:
            local = moment.astimezone(self._zone).replace(tzinfo=None, fold=0)
            instant = moment.astimezone(UTC)
        else:
            early, late = (
                moment.replace(tzinfo=self._zone, fold=f).astimezone(UTC) for f in (0, 1)
            )
            local, instant = moment, self._in_order(early, late) if early < late else early
        self._first, self._previous = self._first or instant, instant
        return local, instant

    def _in_order(self, early: datetime, late: datetime) -> datetime:
        if self._first is None or self._previous is None:
            return late if self._newest_first else early
        if self._newest_first or self._previous < self._first - _JITTER:
            return late if late <= self._previous + self._slack else early
        return early if early >= self._previous - self._slack else late
