"""Places a column of times in UTC. All values are microseconds since 1970, by their own clock."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import groupby, pairwise

import pyarrow as pa
import pyarrow.compute as pc

from datadownload_services.formats.arrays import (
    FALSE,
    LOCAL_TIME,
    UTC_TIME,
    Array,
    bytes_of,
    scalar,
)
from datadownload_services.kinds.times import PERIOD, YEARS, iso_text, parse_time

SECOND = 1_000_000
DAY = 86_400 * SECOND

_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001
_TICK = timedelta(microseconds=1)
# How far out of order log rows may be without being taken for the other pass of a repeated hour.
_JITTER = 60 * SECOND

_Reading = tuple[int | None, int | None, int | None]


def micros(moment: datetime) -> int:
    return (moment - (_EPOCH.replace(tzinfo=UTC) if moment.tzinfo else _EPOCH)) // _TICK


def wall_clock(count: int) -> datetime:
    return _EPOCH + count * _TICK


def moment_at(instant: int, zone: tzinfo) -> datetime:
    return wall_clock(instant).replace(tzinfo=UTC).astimezone(zone)


def bounds(counts: Array) -> tuple[int, int]:
    found = pc.min_max(counts)
    return found[0].as_py(), found[1].as_py()


def on_the_clock(times: Array, zone: tzinfo) -> Array:
    """Of timestamps that are in UTC."""
    instants = times.view(pa.int64()).to_pylist()
    clocks = (None if at is None else moment_at(at, zone).replace(tzinfo=None) for at in instants)
    return pa.array(clocks, LOCAL_TIME)


def with_offsets(raws: Array, instants: Array) -> Array:
    """Closes the times that `iso_text` left open, now that they are placed."""
    if b"]" not in bytes_of(raws):
        return raws
    return pa.array(map(_with_offset, raws.to_pylist(), instants.to_pylist()), pa.binary())


def _with_offset(raw: bytes | None, instant: int | None) -> bytes | None:
    if raw and raw.endswith(b"]") and instant is not None:
        moment = parse_time(text := raw.decode(errors="replace"), UTC)
        if moment and moment.tzinfo and iso_text(moment) == text:
            return moment_at(instant, moment.tzinfo).isoformat().encode()
    return raw


@dataclass(frozen=True)
class Times:
    """A time that does not parse is null in all three. One that does not exist has only `local`."""

    local: Array
    # They differ in the hour that a clock change repeats.
    early: Array
    late: Array

    @classmethod
    def read(cls, raws: Array, zone: tzinfo) -> "Times":
        with suppress(pa.ArrowInvalid, OverflowError):
            if usual := _read_at_once(raws.cast(pa.string()), zone):
                return usual
        texts = (raw.decode(errors="replace") if raw else "" for raw in raws.to_pylist())
        return cls.of([parse_time(text, zone) for text in texts], zone)

    @classmethod
    def of(cls, moments: Sequence[datetime | None], zone: tzinfo) -> "Times":
        readings = [_reading(moment, zone) for moment in moments]
        return cls(*(pa.array([each[n] for each in readings], pa.int64()) for n in range(3)))

    @classmethod
    def joined(cls, batches: Sequence["Times"]) -> "Times":
        if len(batches) == 1:
            return batches[0]

        def join(arrays: list[Array]) -> Array:
            return pa.concat_arrays(arrays or [pa.array([], pa.int64())])

        early = join([each.early for each in batches])
        is_plain = all(each.late is each.early for each in batches)
        late = early if is_plain else join([each.late for each in batches])
        return cls(join([each.local for each in batches]), early, late)

    def instants(self, *, distinct: bool = False, groups: Sequence[Hashable] = ()) -> Array:
        """In a repeated hour the order of the rows decides, within each of the rows' `groups`.

        With `distinct`, as for a series of samples, a time that comes twice means both passes.
        """
        if self.early is self.late or self.early.equals(self.late):
            return self.early
        early, late = self.early.to_pylist(), self.late.to_pylist()
        by_group = defaultdict[Hashable, list[int]](list)
        for row, instant in enumerate(early):
            if instant is not None:
                by_group[groups[row] if groups else None].append(row)
        second_pass = [
            row for rows in by_group.values() for row in _second_pass(rows, early, late, distinct)
        ]
        for row in second_pass:
            early[row] = late[row]
        return pa.array(early, pa.int64())

    def clock(self, instants: Array, zone: tzinfo) -> Array:
        """`local` once it is placed. An hour that another zone repeats is two hours in `zone`."""
        if instants is self.early:
            return self.local
        is_late = pc.not_equal(instants, self.early).fill_null(FALSE)
        late = (moment_at(instant, zone) for instant in instants.filter(is_late).to_pylist())
        clocks = pa.array([micros(moment.replace(tzinfo=None)) for moment in late], pa.int64())
        return pc.replace_with_mask(self.local, is_late, clocks)


def _read_at_once(texts: Array, zone: tzinfo) -> Times | None:
    """The usual batch: in ISO form, with offsets throughout or nowhere, and no clock change."""
    try:
        counts, has_offsets = texts.cast(LOCAL_TIME).view(pa.int64()), False
    except pa.ArrowInvalid:
        counts, has_offsets = texts.cast(UTC_TIME).view(pa.int64()), True
    if counts.null_count == len(counts):
        return Times(counts, counts, counts)
    # Arrow takes the 05 of "13-05" for an offset.
    if has_offsets and pc.min(pc.binary_length(texts)).as_py() < len("2026-06-01T13:05Z"):
        return None
    if has_offsets and pc.match_substring_regex(texts, PERIOD).true_count:
        return None
    first, last = bounds(counts)
    # No offset is as large as a day, so the span covers both clocks.
    ends = [wall_clock(first - DAY), wall_clock(first), wall_clock(last), wall_clock(last + DAY)]
    offsets = {zone.utcoffset(end) for end in ends}
    if len(offsets) > 1 or last - first > 2 * DAY or any(end.year not in YEARS for end in ends):
        return None
    offset = scalar((offsets.pop() or timedelta()) // _TICK)
    instants = counts if has_offsets else pc.subtract(counts, offset)
    return Times(pc.add(instants, offset), instants, instants)


def _reading(moment: datetime | None, zone: tzinfo) -> _Reading:
    if moment is None:
        return None, None, None
    if moment.tzinfo:
        local = micros(moment.astimezone(zone).replace(tzinfo=None))
        early = micros(moment)
        late = early if isinstance(moment.tzinfo, timezone) else micros(moment.replace(fold=1))
    else:
        local, offsets = micros(moment), (zone.utcoffset(moment.replace(fold=f)) for f in (0, 1))
        early, late = (local - (offset or timedelta()) // _TICK for offset in offsets)
    return (local, early, late) if early <= late else (local, None, None)


def _second_pass(
    rows: list[int], early: Sequence[int], late: Sequence[int], distinct: bool
) -> Iterator[int]:
    def is_repeated(row: int) -> bool:
        return early[row] != late[row]

    # Steps within the repeated hour say little, since the clock change steps back too.
    pairs = [pair for pair in pairwise(rows) if not all(map(is_repeated, pair))]
    steps = [early[after] - early[before] for before, after in pairs or pairwise(rows)]
    backward, forward = sum(step < 0 for step in steps), sum(step > 0 for step in steps)
    if backward > (forward if pairs else 4 * forward + 1):
        rows = rows[::-1]
    # A series may go through the hour several times, as for one device after another.
    runs = (list(run) for repeated, run in groupby(rows, is_repeated) if repeated)
    for run in runs if distinct else [list(filter(is_repeated, rows))]:
        slack = 0 if distinct else _JITTER
        back = (n for n in range(1, len(run)) if early[run[n]] < early[run[n - 1]] - slack)
        if turn := next(back, 0):
            yield from run[turn:]
        elif distinct:
            is_start, is_end = run[0] == rows[0], run[-1] == rows[-1]
            # Where rows are further apart than the hour is long, as daily totals are, the next
            # one does not show that a pass has been missed.
            if is_start and not is_end and len(run) == 1:
                is_start = early[rows[1]] - late[run[0]] <= late[run[0]] - early[run[0]]
            yield from _second_pass_of_sorted(
                run, early, is_start=is_start and not is_end, is_end=is_end and not is_start
            )


def _second_pass_of_sorted(
    run: list[int], early: Sequence[int], *, is_start: bool, is_end: bool
) -> list[int]:
    """The clock never steps back: the rows are sorted by it, or lack part of a pass.

    Rows that start within the hour lack the first pass's beginning, and rows that end within it
    the second's end.
    """
    counts, seen = Counter(early[row] for row in run), Counter[int]()
    repeats = [time for time, count in counts.items() if count > 1]
    if not repeats:
        return run if is_start else []
    second = []
    for row in run:
        seen[time := early[row]] += 1
        is_only = (time < repeats[0] and is_start) or (time > repeats[-1] and not is_end)
        if is_only or seen[time] > (counts[time] + 1) // 2:
            second.append(row)
    return second
