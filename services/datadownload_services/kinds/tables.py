"""A kind's PostgreSQL tables, and the fields of the batches that fill them.

A field is stored in the column of its name, unless it is a time or a payload:

    local time   NAME_raw, NAME_local, NAME_utc
    UTC time     NAME_raw, NAME_utc
    payload      NAME_raw, and NAME as jsonb
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from datadownload import v1

# The BodyPart field of every declared kind.
DECLARED = "table"

_TYPES = {
    v1.TextColumn: v1.COLUMN_TYPE_TEXT,
    v1.DoubleColumn: v1.COLUMN_TYPE_NUMBER,
    v1.IntegerColumn: v1.COLUMN_TYPE_INTEGER,
}


@dataclass(frozen=True)
class Field:
    # What mappings and messages call it.
    label: str
    # What PostgreSQL calls it.
    name: str
    type: v1.ColumnType.ValueType

    @property
    def is_time(self) -> bool:
        return self.type in (v1.COLUMN_TYPE_LOCAL_TIME, v1.COLUMN_TYPE_UTC_TIME)

    @property
    def is_text(self) -> bool:
        """Whether it travels as text. A time does, so that one that does not parse is kept."""
        return self.is_time or self.type == v1.COLUMN_TYPE_TEXT


@dataclass(frozen=True)
class Table:
    # Without the product's prefix. Unless it is declared, also the BodyPart field of its batches.
    name: str
    local_times: tuple[str, ...] = ()
    utc_times: tuple[str, ...] = ()
    payloads: tuple[str, ...] = ()
    # Its rows are samples, each at an instant of its own.
    samples: bool = False
    # Its rows are the document's rows, rather than details about them.
    counted: bool = True
    # Given where no message fixes the fields.
    declared: tuple[Field, ...] = ()

    @property
    def sql_name(self) -> str:
        return f"data_download_{self.name}"

    @property
    def part(self) -> str:
        return DECLARED if self.declared else self.name

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        if self.declared:
            return self.declared
        batch = getattr(v1.BodyPart(), self.name)
        times = dict.fromkeys(self.local_times, v1.COLUMN_TYPE_LOCAL_TIME)
        times |= dict.fromkeys(self.utc_times, v1.COLUMN_TYPE_UTC_TIME)
        return tuple(
            Field(f.json_name, f.name, times.get(f.name) or _TYPES[type(getattr(batch, f.name))])
            for f in batch.DESCRIPTOR.fields
        )

    @property
    def leading(self) -> Field:
        """When a row happened, or for want of a time the first field."""
        return next((field for field in self.fields if field.is_time), self.fields[0])

    @property
    def is_series(self) -> bool:
        return self.samples and self.leading.is_time

    def new_part(self) -> v1.BodyPart:
        part = v1.BodyPart()
        for field in self.declared:
            part.table.columns.add(schema=v1.ColumnSchema(name=field.label, type=field.type))
        return part

    def holders(self, part: v1.BodyPart) -> list[Any]:
        """For each field, the message in `part` that has its `values` and `nulls`."""
        if not self.declared:
            return [getattr(getattr(part, self.name), field.name) for field in self.fields]
        return [
            column.texts
            if field.is_text
            else (column.doubles if field.type == v1.COLUMN_TYPE_NUMBER else column.integers)
            for field, column in zip(self.declared, part.table.columns, strict=True)
        ]

    def rows_in(self, part: v1.BodyPart) -> int:
        return len(self.holders(part)[0].values)
