"""Zones, dates and local days."""

import functools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from datadownload import v1
from datadownload.errors import InvalidArgument

UTC_ZONE = v1.Zone(name="UTC", source=v1.TIMEZONE_SOURCE_IANA)

# Far from the ends of the calendar, where zone arithmetic overflows.
_YEARS = range(1900, 3000)
_OFFSET = re.compile(r"([+-])([0-9]{1,2}):([0-5][0-9])")


@functools.cache
def _iana_names() -> set[str]:
    # "localtime" is the server's own zone, which must change nothing.
    return available_timezones() - {"localtime"}


def choose_zone(iana_name: object, offset: object) -> v1.Zone | None:
    """A site's IANA zone, or failing that its offset, in hours or as ±HH:MM."""
    if isinstance(iana_name, str) and iana_name.strip() in _iana_names():
        return v1.Zone(name=iana_name.strip(), source=v1.TIMEZONE_SOURCE_IANA)
    if clock := _OFFSET.fullmatch(str(offset).strip()):
        offset = (int(clock[2]) + int(clock[3]) / 60) * (-1 if clock[1] == "-" else 1)
    try:
        hours = float(str(offset))
    except ValueError:
        return None
    if not math.isfinite(hours) or abs(hours) > 18:
        return None
    whole, minutes = divmod(round(abs(hours) * 60), 60)
    name = f"{'-' if hours < 0 else '+'}{whole:02}:{minutes:02}"
    return v1.Zone(name=name, source=v1.TIMEZONE_SOURCE_OFFSET)


@functools.cache
def tzinfo_of(zone_name: str) -> tzinfo:
    if offset := _OFFSET.fullmatch(zone_name):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return timezone(-size if offset[1] == "-" else size)
    if zone_name not in _iana_names():
        raise InvalidArgument.of("zone", f"{zone_name!r} is neither an IANA zone nor an offset")
    return ZoneInfo(zone_name)


def parse_date(text: str, field: str) -> date:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        day = None
    if day is None or day.isoformat() != text:
        raise InvalidArgument.of(field, f"{text[:40]!r} is not a date; write YYYY-MM-DD").because(
            "BAD_DATE"
        )
    if day.year not in _YEARS:
        raise InvalidArgument.of(
            field, f"{text} is not between {_YEARS[0]} and {_YEARS[-1]}"
        ).because("BAD_DATE")
    return day


def dated(unit: v1.Unit, day: str) -> v1.Unit:
    copy = v1.Unit()
    copy.CopyFrom(unit)
    copy.date = day
    return copy


def dates_between(first: date, last: date) -> Iterator[date]:
    return (first + timedelta(days) for days in range((last - first).days + 1))


def today_in(zone_name: str, now: datetime) -> date:
    return now.astimezone(tzinfo_of(zone_name)).date()


@dataclass(frozen=True)
class LocalDay:
    date: date
    zone: tzinfo

    @classmethod
    def of(cls, unit: v1.Unit) -> "LocalDay":
        return cls(parse_date(unit.date, "date"), tzinfo_of(unit.zone.name))

    @property
    def start(self) -> datetime:
        return self.midnight(0)

    @property
    def end(self) -> datetime:
        return self.midnight(1)

    def midnight(self, days_later: int) -> datetime:
        return _midnight(self.date + timedelta(days_later), self.zone)


@functools.lru_cache(4096)
def _midnight(day: date, zone: tzinfo) -> datetime:
    # Where a clock change skips midnight, this gives the instant of the change.
    return datetime.combine(day, time(), zone).astimezone(UTC)
