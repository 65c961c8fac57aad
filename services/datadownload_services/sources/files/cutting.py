"""Cuts one day out of files that hold many. Each row's time says which day it is of."""

import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa

from datadownload_services.kinds.days import LocalDay
from datadownload_services.kinds.timeline import DAY, micros
from datadownload_services.runtime.csv_reader import Row
from datadownload_services.trust import midnight

# A clock that has lost its time starts again in 1970, 1980 or 2000.
_RESET_BEFORE = micros(datetime(2001, 2, 1))  # noqa: DTZ001
# One that has overflowed, or holds noise, shows a year such as 2036, 2099 or 2106.
_OVERFLOW_AFTER = micros(datetime(2035, 1, 1))  # noqa: DTZ001
_FAR = 366 * DAY
_HOUR_24 = re.compile(r"(?<![\d:.])24:00")


@dataclass(frozen=True, slots=True)
class TimedRow:
    row: Row
    text: str
    # None if its time does not parse.
    instant: int | None
    # It is in the hour that a clock change repeats.
    is_repeated: bool = False


class Cut:
    """Which day a row at midnight is of is known only when all files have been read."""

    def __init__(self, day: LocalDay) -> None:
        self._day = day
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
        for timed in rows:
            instant = timed.instant
            if instant is None or not self._earliest <= instant <= self._latest:
                self._far_off = self._far_off if instant is None else instant
                # A half-written line may be the first of any later day.
                is_later = timed.row.is_cut_off and before is not None and before < self._end
                if before is None:
                    strays.append(timed)
                elif is_later or self._start <= before < self._end:
                    yield timed
                continue
            self._instants.append(instant)
            if "24:00" in timed.text and _HOUR_24.search(timed.text):
                self._closing = instant
            if self._start <= instant < self._end:
                yield from strays
            strays.clear()
            if self._start <= instant <= self._end:
                yield timed
            before = instant
        yield from (timed for timed in strays if timed.row.is_cut_off)

    @property
    def only_far_off(self) -> int | None:
        """One of the times, if all lie far off, as when seconds are read as milliseconds."""
        return None if self._instants else self._far_off

    def is_at_midnight(self, timed: TimedRow) -> bool:
        return timed.instant in (self._start, self._end)

    def own_midnight(self, stamps: str | None, *, is_series: bool) -> int:
        instants = pa.array(self._instants, pa.int64())
        if self._closing is not None:
            # A file that is still growing shows its stamps by the days that it has closed.
            instants = pa.array([at for at in self._instants if at <= self._closing], pa.int64())
        stamps = stamps or midnight.stamps_of(instants, self._day.zone, may_be_events=not is_series)
        return self._end if stamps == midnight.END else self._start
