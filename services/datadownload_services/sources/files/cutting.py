"""Cuts one day out of files that hold many. Each row's time says which day it is of."""

import re
from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain

import pyarrow as pa

from datadownload_services.formats.csv_reader import Row
from datadownload_services.kinds.days import LocalDay
from datadownload_services.kinds.timeline import DAY, Times, micros, moment_at
from datadownload_services.kinds.times import is_in_clock_change
from datadownload_services.trust import midnight

# A clock that has lost its time starts again in 1970, 1980 or 2000.
_RESET_BEFORE = micros(datetime(2001, 2, 1))  # noqa: DTZ001
# One that has overflowed, or holds noise, shows a year such as 2036, 2099 or 2106.
_OVERFLOW_AFTER = micros(datetime(2035, 1, 1))  # noqa: DTZ001
_FAR = 366 * DAY
_HOUR = DAY // 24
_HOUR_24 = re.compile(r"(?<![\d:.])24:00")


@dataclass(slots=True)
class TimedRow:
    row: Row
    text: str
    # None if its time does not parse, unless a cut can tell it from its neighbours.
    instant: int | None
    # It is in the hour that a clock change repeats.
    is_repeated: bool = False
    # Its time in the second pass of that hour, if the day starts or ends within it.
    second_pass: datetime | None = None


class _Passes:
    """The order of one file's rows, for a repeated hour that two days share."""

    def __init__(self) -> None:
        self._early, self._groups = array("q"), array("q")
        self._devices: dict[Hashable, int] = {}
        self._open: dict[int, TimedRow] = {}

    def add(self, timed: TimedRow, instant: int, device: Hashable) -> None:
        if timed.second_pass:
            self._open[len(self._early)] = timed
        self._early.append(instant)
        self._groups.append(self._devices.setdefault(device, len(self._devices)))

    def place(self, *, distinct: bool) -> Iterator[int]:
        """Gives each row of that hour its instant."""
        if not self._open:
            return
        seconds = self._early[:]
        for row, timed in self._open.items():
            assert timed.second_pass
            seconds[row] = micros(timed.second_pass)
        early, late = (pa.array(each, pa.int64()) for each in (self._early, seconds))
        instants = Times(early, early, late).instants(distinct=distinct, groups=self._groups)
        for row, timed in self._open.items():
            timed.instant = instant = instants[row].as_py()
            yield instant


class Cut:
    """Which day a row at midnight is of is known only when all files have been read."""

    def __init__(
        self, day: LocalDay, device_of: Callable[[Row], Hashable], *, distinct: bool
    ) -> None:
        self._day = day
        self._device_of, self._distinct = device_of, distinct
        self._start, self._end = micros(day.start), micros(day.end)
        self._instants = array("q")
        # The last time that is written as 24:00.
        self._closing: int | None = None
        self._earliest = min(_RESET_BEFORE, self._start - _FAR)
        self._latest = max(_OVERFLOW_AFTER, self._end + _FAR)
        self._far_off: int | None = None

    def of_the_day(self, rows: Iterable[TimedRow]) -> Iterator[TimedRow]:
        """Of one file, both midnights included. A row without a usable time stays with the row
        before it, or at the start of the file with the one after.
        """
        before: int | None = None
        strays: list[TimedRow] = []
        passes = _Passes()
        for timed in self._with_missing_days(rows):
            if (instant := self._usable(timed)) is None:
                self._far_off = self._far_off if timed.instant is None else timed.instant
                # A half-written line may be the first of any later day.
                is_later = timed.row.is_cut_off and before is not None and before < self._end
                if before is None:
                    strays.append(timed)
                elif is_later or self._start <= before < self._end:
                    yield timed
                continue
            if self._start - 2 * DAY <= instant <= self._end + 2 * DAY:
                passes.add(timed, instant, self._device_of(timed.row))
            if not timed.second_pass:
                self._instants.append(instant)
            if "24:00" in timed.text and _HOUR_24.search(timed.text):
                self._closing = instant
            if self._start <= instant < self._end:
                yield from strays
            strays.clear()
            if self._start <= instant <= self._end or timed.second_pass:
                yield timed
            before = instant
        yield from (timed for timed in strays if timed.row.is_cut_off)
        self._instants.extend(passes.place(distinct=self._distinct))

    def _usable(self, timed: TimedRow) -> int | None:
        instant = timed.instant
        return (
            instant if instant is not None and self._earliest <= instant <= self._latest else None
        )

    def _with_missing_days(self, rows: Iterable[TimedRow]) -> Iterator[TimedRow]:
        """Where each day has one row, one without a usable time is of the day that has none."""
        rows, run = iter(rows), list[TimedRow]()
        # In days: 1, or -1 where the newest comes first.
        before, step = None, 0
        for timed in rows:
            run.append(timed)
            if (instant := self._usable(timed)) is None:
                continue
            if before is not None:
                days = round((instant - before) / DAY)
                if not days or abs(instant - before - days * DAY) > _HOUR:
                    yield from chain(run, rows)
                    return
                if not step:
                    step = 1 if days > 0 else -1
                    first = next(n for n, each in enumerate(run) if self._usable(each) is not None)
                    self._count_on(run[:first][::-1], before, -step)
                    yield from run[: first + 1]
                    del run[: first + 1]
                self._count_on(run[:-1][: abs(days) - 1], before, 1 if days > 0 else -1)
                yield from run
                run.clear()
            before = instant
        if before is not None and step:
            self._count_on(run, before, step)
        yield from run

    def _count_on(self, strays: Iterable[TimedRow], instant: int, step: int) -> None:
        for count, timed in enumerate(strays, 1):
            if not timed.row.is_cut_off:
                timed.instant = micros(moment_at(instant, self._day.zone) + timedelta(count * step))

    def splits_the_hour_of(self, moment: datetime) -> bool:
        """Whether the day starts or ends within the repeated hour that `moment` is in."""
        return any(
            abs(micros(edge) - micros(moment)) < DAY // 4
            and is_in_clock_change(edge.astimezone(moment.tzinfo))
            for edge in (self._day.start, self._day.end)
        )

    @property
    def only_far_off(self) -> int | None:
        """One of the times, if all lie far off, as when seconds are read as milliseconds."""
        return None if self._instants else self._far_off

    def is_undecided(self, timed: TimedRow) -> bool:
        return timed.instant in (self._start, self._end) or timed.second_pass is not None

    def has(self, timed: TimedRow, own_midnight: int) -> bool:
        """For a row that was undecided."""
        return timed.instant == own_midnight or self._start < (timed.instant or 0) < self._end

    def own_midnight(self, stamps: str | None, *, is_series: bool) -> int:
        instants = pa.array(self._instants, pa.int64())
        if self._closing is not None:
            # A file that is still growing shows its stamps by the days that it has closed.
            instants = pa.array([at for at in self._instants if at <= self._closing], pa.int64())
        stamps = stamps or midnight.stamps_of(instants, self._day.zone, may_be_events=not is_series)
        return self._end if stamps == midnight.END else self._start
