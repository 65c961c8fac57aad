"""A RowFilter as SQL. Its values become parameters, and its columns come from the kind's list."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo

from datadownload import v1
from datadownload.errors import InvalidArgument
from datadownload_services.kinds.days import parse_date, tzinfo_of
from datadownload_services.kinds.flat import FlatColumn, FlatTable

_MAX_SEARCH = 200
_TIME_OF_DAY = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?|(24):(00)(?::(00))?", re.A)


@dataclass(frozen=True)
class RowQuery:
    table: FlatTable
    columns: Sequence[FlatColumn]
    conditions: Sequence[str]
    # The first is the document's id.
    parameters: Sequence[object]

    @classmethod
    def of(cls, table: FlatTable, document: v1.Document, wanted: v1.RowFilter) -> "RowQuery":
        conditions: list[str] = []
        parameters: list[object] = [document.id]
        for field, text, comparison in (
            ("startTime", wanted.start_time, ">="),
            ("endTime", wanted.end_time, "<"),
        ):
            if text:
                column, moment = _bound(table, document.unit, text, f"filter.{field}")
                parameters.append(moment)
                conditions.append(f"{column} {comparison} ${len(parameters)}")
        _check_order(parameters[1:], tzinfo_of(document.unit.zone.name))
        if wanted.search:
            if len(wanted.search) > _MAX_SEARCH:
                raise InvalidArgument.of("filter.search", f"has more than {_MAX_SEARCH} characters")
            texts = [column.sql for column in table.columns if column.type == v1.COLUMN_TYPE_TEXT]
            if not texts:
                raise InvalidArgument.of("filter.search", f"{document.unit.kind} has no text")
            parameters.append(wanted.search.encode())
            holds = (f"position(${len(parameters)}::bytea IN ({sql})) > 0" for sql in texts)
            conditions.append(" OR ".join(holds))
        return cls(table, _chosen(table, wanted.columns), conditions, parameters)

    def select(self, *expressions: str, ordered: bool = False) -> str:
        return self.table.select(expressions, self.conditions, ordered=ordered)


def _chosen(table: FlatTable, names: Sequence[str]) -> Sequence[FlatColumn]:
    by_name = {column.name: column for column in table.columns}
    if unknown := [name for name in names if name not in by_name]:
        problem = f"{unknown[0][:60]!r} is not a column; choose from {', '.join(by_name)}"
        raise InvalidArgument.of("filter.columns", problem)
    return [by_name[name] for name in dict.fromkeys(names)] or table.columns


def _bound(table: FlatTable, unit: v1.Unit, text: str, field: str) -> tuple[str, datetime]:
    """The column to compare with. It is on the clock that the text is on, if there is one."""
    moment, zone = _parse(text.strip(), unit.date, field), tzinfo_of(unit.zone.name)
    if table.local_time and not moment.tzinfo:
        return table.local_time, moment
    if table.utc_time:
        return table.utc_time, _instant(moment, zone)
    if table.local_time:
        return table.local_time, moment.astimezone(zone).replace(tzinfo=None)
    raise InvalidArgument.of(field, f"the rows of {unit.kind} have no time")


def _parse(text: str, date: str, field: str) -> datetime:
    if date and (clock := _TIME_OF_DAY.fullmatch(text)):
        hours, minutes, seconds = [*map(int, filter(None, clock.groups())), 0][:3]
        midnight = datetime.combine(parse_date(date, "date"), time())
        return midnight + timedelta(hours=hours, minutes=minutes, seconds=seconds)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        forms = f"{'HH:MM, ' if date else ''}2026-09-12T08:00:00 or 2026-09-12T08:00:00Z"
        raise InvalidArgument.of(field, f"{text[:40]!r} is not a time; write {forms}") from None
    parse_date(moment.date().isoformat(), field)
    return moment


def _check_order(bounds: Sequence[object], zone: tzinfo) -> None:
    instants = [_instant(bound, zone) for bound in bounds if isinstance(bound, datetime)]
    if len(instants) == 2 and instants[1] < instants[0]:
        raise InvalidArgument.of("filter.endTime", "is before the start time")


def _instant(moment: datetime, zone: tzinfo) -> datetime:
    return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)
