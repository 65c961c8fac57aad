"""A merged table's columns: those that every kind has, and then the kind's own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from datadownload import v1
from datadownload.errors import FailedPrecondition
from datadownload_services.formats.sheet import Batch
from datadownload_services.formats.typed_table import Field, FieldType
from datadownload_services.kinds.days import tzinfo_of
from datadownload_services.kinds.flat import FlatTable, from_table_batch, holder_of

_LEADING = (
    Field("site", FieldType.TEXT),
    Field("date", FieldType.DATE),
    Field("zone", FieldType.TEXT),
    Field("localTime", FieldType.LOCAL_TIME),
    Field("utcTime", FieldType.UTC_TIME),
    Field("final", FieldType.BOOLEAN),
)
_FIELD_TYPES = {
    v1.COLUMN_TYPE_TEXT: FieldType.TEXT,
    v1.COLUMN_TYPE_NUMBER: FieldType.NUMBER,
    v1.COLUMN_TYPE_INTEGER: FieldType.INTEGER,
    v1.COLUMN_TYPE_BOOLEAN: FieldType.BOOLEAN,
    v1.COLUMN_TYPE_LOCAL_TIME: FieldType.LOCAL_TIME,
    v1.COLUMN_TYPE_UTC_TIME: FieldType.UTC_TIME,
}


def is_final(document: v1.Document) -> bool:
    return document.state == v1.DOCUMENT_STATE_FROZEN


def count_rows(rows: v1.TableBatch) -> int:
    return len(holder_of(rows.columns[0]).values)


class Layout:
    def __init__(self, flat: FlatTable) -> None:
        self._schemas = [column.schema for column in flat.columns]
        expressions = [column.sql for column in flat.columns]
        self._local = expressions.index(flat.local_time) if flat.local_time else None
        self._utc = expressions.index(flat.utc_time) if flat.utc_time else None
        # The device's clock moves to the front. Another time needs its own name beside it.
        moved = (self._local, self._utc) if flat.local_time else ()
        self._kept = [n for n in range(len(expressions)) if n not in moved]
        own = (flat.columns[n] for n in self._kept)
        self.fields = (*_LEADING, *(Field(c.name, _FIELD_TYPES[c.type]) for c in own))

    def batch(self, replies: Iterable[v1.BatchOpenRowsResponse]) -> Batch:
        merged: list[list[Any]] = [[] for _ in self.fields]
        for reply in replies:
            for column, values in zip(merged, self._columns(reply), strict=True):
                column += values
        return merged

    def _columns(self, reply: v1.BatchOpenRowsResponse) -> Batch:
        if [column.schema for column in reply.rows.columns] != self._schemas:
            raise FailedPrecondition(
                "the package worker and DocumentService disagree on the kind's columns; "
                "run them with one release and one configuration"
            )
        unit, own = reply.document.unit, from_table_batch(reply.rows)
        count = len(own[0])
        utc = [None] * count if self._utc is None else own[self._utc]
        return [
            [unit.site] * count,
            [date.fromisoformat(unit.date) if unit.date else None] * count,
            [_zone_name(unit.zone)] * count,
            _on_the_clock(utc, unit.zone) if self._local is None else own[self._local],
            utc,
            [is_final(reply.document)] * count,
            *(own[n] for n in self._kept),
        ]


def _zone_name(zone: v1.Zone) -> str:
    # A bare "+05:30" would be a formula to a spreadsheet.
    return f"UTC{zone.name}" if zone.source == v1.TIMEZONE_SOURCE_OFFSET else zone.name


def _on_the_clock(instants: Sequence[datetime | None], zone: v1.Zone) -> list[datetime | None]:
    tzinfo = tzinfo_of(zone.name)
    return [moment and moment.astimezone(tzinfo).replace(tzinfo=None) for moment in instants]


@dataclass
class Tally:
    """What the report says of a table."""

    rows: int = 0
    final: bool = True
    # The highest among its days.
    revision: int = 1
    absent_columns: set[str] = field(default_factory=set)
    untimed_rows: int = 0
    start_date: str = ""
    end_date: str = ""
    oldest_fetch: Timestamp = field(default_factory=Timestamp)

    def add(self, document: v1.Document, rows: int) -> None:
        day, fetched = document.unit.date, document.fetch_time
        if not self.rows or fetched.ToNanoseconds() < self.oldest_fetch.ToNanoseconds():
            self.oldest_fetch.CopyFrom(fetched)
        self.rows += rows
        self.revision = max(self.revision, document.revision)
        self.absent_columns.update(document.absent_columns)
        self.untimed_rows += document.untimed_row_count
        self.final &= is_final(document)
        self.start_date, self.end_date = min(self.start_date or day, day), max(self.end_date, day)
