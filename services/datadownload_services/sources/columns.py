"""From an upstream's columns to a kind's: where each comes from, and how its values are read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field

from datadownload import v1
from datadownload_services.kinds import tables
from datadownload_services.kinds.batches import BadValue, as_number, as_text, parts_from_columns
from datadownload_services.kinds.kind import Kind
from datadownload_services.kinds.tables import Table
from datadownload_services.kinds.times import parse_time
from datadownload_services.runtime.settings import Section, bad_setting
from datadownload_services.sources.source import Invalid
from datadownload_services.sources.templates import EPOCHS

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAMES_A_DAY = re.compile("%[djcx]")
_NAMES_UTC = re.compile("UTC|GMT", re.IGNORECASE)


def _time_format(text: str) -> str:
    if text not in ("iso", *EPOCHS):
        try:
            datetime.strptime(_EPOCH.strftime(text), text)  # noqa: DTZ007
        except (ValueError, re.error):
            text = ""
        if "%" not in text:
            raise ValueError("write iso, epoch, epoch_ms, or a format such as %d.%m.%Y %H:%M")
    return text


TimeFormat = Annotated[str, AfterValidator(_time_format)]


class ColumnSettings(Section):
    # The column's own name if unset.
    origin: str | None = Field(default=None, alias="from")
    # For a number, such as 0.001 from W to kW.
    scale: Annotated[Decimal, Field(allow_inf_nan=False)] | None = None
    time_format: TimeFormat | None = None
    time_zone: ZoneInfo | None = None


def _spelled_out(value: object) -> object:
    return {"from": value} if isinstance(value, str) else value


class TableSettings(Section):
    columns: dict[str, Annotated[ColumnSettings, BeforeValidator(_spelled_out)]] = {}
    time_format: TimeFormat = "iso"
    # Of times without an offset. If unset, they are as the kind defines them: mostly the site's.
    time_zone: ZoneInfo | None = None


@dataclass(frozen=True)
class Column:
    field: tables.Field
    # Its setting, whether or not that is given.
    key: str
    origin: str
    # The operator has named it, so an upstream that lacks it is a mistake.
    wanted: bool
    scale: Decimal | None = None
    time_format: str = "iso"
    time_zone: ZoneInfo | None = None

    @property
    def names_a_day(self) -> bool:
        return self.time_format in ("iso", *EPOCHS) or bool(_NAMES_A_DAY.search(self.time_format))

    def moment(self, value: object, unit: v1.Unit) -> datetime | None:
        """Naive if the time is local to the site. None if it does not parse."""
        moment = value if isinstance(value, datetime) else self._parsed(as_text(value), unit)
        # The site's own zone is left to the store, which can tell a repeated hour's two passes.
        is_sites = self.field.type == v1.COLUMN_TYPE_LOCAL_TIME and (
            self.time_zone and self.time_zone.key == unit.zone.name
        )
        if moment and not moment.tzinfo and not is_sites:
            return moment.replace(tzinfo=self.time_zone)
        return moment

    def converted(self, values: Sequence[Any], unit: v1.Unit) -> Sequence[Any]:
        if self.field.is_time and (self.time_format != "iso" or self.time_zone):
            moments = (self.moment(value, unit) for value in values)
            return [m.isoformat() if m else raw for m, raw in zip(moments, values, strict=True)]
        if self.scale is not None:
            numbers = (as_number(value, float, self.field.label) for value in values)
            # In decimal, so that 5007.8 W is 5.0078 kW and not 5.0078000000000005.
            return [n if n is None else float(Decimal(repr(n)) * self.scale) for n in numbers]
        return values

    def _parsed(self, text: str, unit: v1.Unit) -> datetime | None:
        if self.time_format == "iso":
            return parse_time(text.strip().encode(errors="replace"))
        with suppress(ValueError, OverflowError):
            if self.time_format in EPOCHS:
                return _EPOCH + timedelta(seconds=float(text) / EPOCHS[self.time_format])
            moment = datetime.strptime(text.strip(), self.time_format)  # noqa: DTZ007
            if not moment.tzinfo and not self.time_zone and self._says_utc(text):
                moment = moment.replace(tzinfo=UTC)
            if unit.date and not self.names_a_day:
                return datetime.combine(date.fromisoformat(unit.date), moment.timetz())
            return moment if 1 < moment.year < 9999 else None
        return None

    def _says_utc(self, text: str) -> bool:
        """`strptime` reads a zone's name, or a plain Z, and drops it."""
        if "%Z" in self.time_format:
            return bool(_NAMES_UTC.search(text))
        return self.time_format.endswith("Z")


class TableMapping:
    def __init__(self, table: Table, settings: TableSettings, key: str) -> None:
        self.table = table
        labels = [field.label for field in table.fields]
        if label := next((label for label in settings.columns if label not in labels), None):
            problem = f"the kind has no such column; it has {', '.join(labels)}"
            raise bad_setting(f"{key}.columns.{label}", problem)
        self.columns = [_column(table, field, settings, key) for field in table.fields]
        self.leading = self.columns[table.fields.index(table.leading)]

    def parts(
        self, columns: Mapping[str, Sequence[Any]], count: int, unit: v1.Unit
    ) -> Iterator[v1.BodyPart]:
        """`columns` go by the kind's names. One that is short or missing is padded with nulls."""
        try:
            converted = {
                label: column.converted(columns[label], unit)
                for column in self.columns
                if (label := column.field.label) in columns
            }
            yield from parts_from_columns(self.table, converted, count)
        except BadValue as error:
            raise Invalid(str(error)) from None


def only_table(kind: Kind, key: str) -> Table:
    """For a source that gives one table of rows."""
    counted = [table for table in kind.tables if table.counted]
    if len(counted) != 1:
        form = "several tables" if counted else "files"
        raise bad_setting(key, f"this type of source cannot serve {kind.name}, which is {form}")
    return counted[0]


def _column(table: Table, field: tables.Field, settings: TableSettings, key: str) -> Column:
    own, key = settings.columns.get(field.label, ColumnSettings()), f"{key}.columns.{field.label}"
    if own.scale is not None and field.type != v1.COLUMN_TYPE_NUMBER:
        raise bad_setting(f"{key}.scale", "only a column of numbers can be scaled")
    if (own.time_format or own.time_zone) and not field.is_time:
        raise bad_setting(key, "only a time takes time_format or time_zone")
    return Column(
        field,
        key,
        origin=own.origin or field.label,
        wanted=bool(table.declared) or field.label in settings.columns or field is table.leading,
        scale=own.scale,
        time_format=own.time_format or settings.time_format,
        time_zone=own.time_zone or settings.time_zone,
    )
