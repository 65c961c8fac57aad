"""Which day a row at midnight belongs to."""

from datetime import UTC, tzinfo

import pyarrow.compute as pc

from datadownload_services.formats.arrays import Array, scalar
from datadownload_services.kinds.days import LocalDay
from datadownload_services.kinds.timeline import DAY, bounds, wall_clock

START, END = "start", "end"

_LONG = 3 * DAY


def stamps_of(instants: Array, zone: tzinfo, *, may_be_events: bool) -> str:
    """For a whole reply, of one day or of many, whose mapping does not say.

    An event that happens to fall on midnight closes no interval, so where the next day would get
    that row too, only evenly spaced rows count.
    """
    first, last = bounds(instants)
    closes = first != last and _is_midnight(last, zone) and not _is_midnight(first, zone)
    if closes and last - first > _LONG:
        # A growing file that began at noon must not change its stamps when it is read at midnight.
        closes = _is_midnight(first - spacing(instants), zone)
    return END if closes and (not may_be_events or is_even(instants)) else START


def _is_midnight(instant: int, zone: tzinfo) -> bool:
    moment = wall_clock(instant).replace(tzinfo=UTC)
    return LocalDay(moment.astimezone(zone).date(), zone).start == moment


def spacing(instants: Array) -> int:
    """The median step between distinct instants, or 0 if there is none."""
    steps = _steps(instants) if len(instants) > 1 else ()
    return int(pc.quantile(steps, interpolation="lower")[0].as_py()) if len(steps) else 0


def is_even(instants: Array) -> bool:
    """Whether nine steps in ten are within a tenth of the usual one."""
    steps, usual = _steps(instants), spacing(instants)
    close = pc.less_equal(pc.abs(pc.subtract(steps, scalar(usual))), scalar(usual // 10))
    return len(steps) > 1 and bool(close.true_count >= 0.9 * len(steps))


def _steps(instants: Array) -> Array:
    ordered = pc.unique(instants.drop_null()).sort()
    return pc.subtract(ordered[1:], ordered[:-1])
