"""Reads an upstream's times by a mapping's `time_format` and `time_zone`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import AfterValidator

from datadownload import v1
from datadownload_services.kinds.batches import as_text
from datadownload_services.kinds.days import tzinfo_of
from datadownload_services.kinds.tables import Field
from datadownload_services.kinds.timeline import SECOND
from datadownload_services.kinds.times import YEARS, first_moment, iso_text, parse_time, zone_called
from datadownload_services.sources.templates import EPOCHS

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAMES_A_DAY = re.compile("%[djcx]")
_NAMES_A_TIME = re.compile("%[HIcX]")
_HOUR_24 = re.compile(r"(?<![\d:.])24(?=[:.h]?00(?:[:.]?00)?(?!\d))|(?<=\s)24$")
_ZONE_NAME = re.compile(r"(?<![A-Za-z])[A-Za-z]{1,5}(?![A-Za-z])|[-+]\d\d(?:\d\d)?(?!\d)")
_MAX_EPOCH_DIGITS = 25


def _time_format(text: str) -> str:
    if text not in ("iso", *EPOCHS):
        try:
            datetime.strptime(_EPOCH.strftime(text), text)  # noqa: DTZ007
        except (ValueError, re.error):
            text = ""
        if "%" not in text:
            raise ValueError(f"write iso, {', '.join(EPOCHS)}, or a format such as %d.%m.%Y %H:%M")
    return text


TimeFormat = Annotated[str, AfterValidator(_time_format)]


def names_a_day(time_format: str) -> bool:
    return time_format in ("iso", *EPOCHS) or bool(_NAMES_A_DAY.search(time_format))


class TimeReader:
    """For one column of one unit."""

    def __init__(
        self, field: Field, time_format: str, time_zone: ZoneInfo | None, unit: v1.Unit
    ) -> None:
        is_local = field.type == v1.COLUMN_TYPE_LOCAL_TIME
        # The store places naive times in this zone.
        self._own_zone = tzinfo_of(unit.zone.name) if is_local else UTC
        # Of naive times.
        self.zone: tzinfo = time_zone or self._own_zone
        self._has_time_zone = time_zone is not None
        self._format = time_format
        has_no_day = unit.date and not names_a_day(time_format)
        self._day = date.fromisoformat(unit.date) if has_no_day else None

    def moment(self, value: object) -> datetime | None:
        """Naive if it is in `zone`. None if it does not parse."""
        text = as_text(value).strip()
        if self._format != "iso":
            with suppress(ValueError, ArithmeticError):
                moment = self._count(text) if self._format in EPOCHS else self._formatted(text)
                return moment if moment.year in YEARS else None
        # The store would read this too, but not in the mapping's zone.
        return parse_time(text, self.zone)

    def in_iso(self, values: Sequence[Any]) -> Sequence[Any]:
        """A value that does not parse stays as it is."""
        moments = list(map(self.moment, values))
        if self._day and len(moments) > 1:
            self._close_the_day(moments)
        if self.zone is not self._own_zone:
            moments = [m and m.replace(tzinfo=m.tzinfo or self.zone) for m in moments]
        return [iso_text(m) if m else raw for m, raw in zip(moments, values, strict=True)]

    def _close_the_day(self, moments: list[datetime | None]) -> None:
        """Without a date, 00:00 after a run up to the evening can only be the day's end."""
        first, before, last = moments[0], moments[-2], moments[-1]
        if first and before and last and last.time() == time() and last.date() == self._day:
            is_rising = first.time() < before.time()
            moments[-1] = last + timedelta(days=is_rising)

    def _count(self, text: str) -> datetime:
        if (count := Decimal(text)).adjusted() > _MAX_EPOCH_DIGITS:
            raise ValueError
        return _EPOCH + timedelta(microseconds=round(count * SECOND / EPOCHS[self._format]))

    def _formatted(self, text: str) -> datetime:
        try:
            return self._zoned(text, 0)
        except ValueError:
            # The last, since the day of the month may be the 24th too.
            if not (hours := list(_HOUR_24.finditer(text))):
                raise
            return self._zoned(f"{text[: hours[-1].start()]}00{text[hours[-1].end() :]}", 1)

    def _zoned(self, text: str, days_later: int) -> datetime:
        if "%Z" not in self._format:
            moment = self._dated(text, days_later)
            # `strptime` reads a plain Z and drops it.
            is_utc = self._format.endswith("Z") and not (moment.tzinfo or self._has_time_zone)
            return moment.replace(tzinfo=UTC) if is_utc else moment
        # Of zones' names, `strptime` knows only UTC, GMT and the host's own, and drops them too.
        for name in reversed(list(_ZONE_NAME.finditer(text))):
            with suppress(ValueError):
                moment = self._dated(f"{text[: name.start()]}UTC{text[name.end() :]}", days_later)
                return moment if moment.tzinfo else self._named(moment, name[0].upper())
        raise ValueError

    def _named(self, moment: datetime, name: str) -> datetime:
        is_own = name in (moment.replace(tzinfo=self.zone, fold=f).tzname() for f in (0, 1))
        if self._has_time_zone and name in ("UTC", "GMT") and not is_own:
            return moment
        if not (zone := zone_called(name, moment, self.zone)):
            raise ValueError
        return moment.replace(tzinfo=zone)

    def _dated(self, text: str, days_later: int) -> datetime:
        moment = datetime.strptime(text, self._format)  # noqa: DTZ007
        if days_later and moment.time() != time():
            raise ValueError
        day = (self._day or moment.date()) + timedelta(days_later)
        if not moment.tzinfo and (days_later or not _NAMES_A_TIME.search(self._format)):
            return first_moment(day, self.zone)
        return datetime.combine(day, moment.timetz())
