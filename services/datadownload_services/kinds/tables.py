"""A kind's PostgreSQL tables, and the fields of the batches that fill them."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
from pydantic.alias_generators import to_camel

from datadownload import v1
from datadownload_services.kinds.column_types import COLUMN_TYPES, LOCAL_TIME, TEXT, UTC_TIME


@dataclass(frozen=True)
class Field:
    # What mappings and messages call it.
    label: str
    # What PostgreSQL calls it.
    name: str
    type: v1.ColumnType.ValueType

    @property
    def is_time(self) -> bool:
        return self.type in (LOCAL_TIME, UTC_TIME)

    @property
    def is_text(self) -> bool:
        """Whether it travels as text. A time does, so that one that does not parse is kept."""
        return self.is_time or self.type == TEXT

    @property
    def stored(self) -> dict[str, v1.ColumnType.ValueType]:
        """Its columns in PostgreSQL. The first holds it as it came."""
        if not self.is_time:
            return {self.name: self.type}
        local = {f"{self.name}_local": LOCAL_TIME} if self.type == LOCAL_TIME else {}
        return {f"{self.name}_raw": TEXT, **local, f"{self.name}_utc": UTC_TIME}


def fields_of(**types: v1.ColumnType.ValueType) -> tuple[Field, ...]:
    return tuple(Field(to_camel(name.removesuffix("_raw")), name, t) for name, t in types.items())


@dataclass(frozen=True, eq=False)
class Table:
    # Without the product's prefix.
    name: str
    fields: tuple[Field, ...]
    # Its rows are samples, each at an instant of its own.
    samples: bool = False
    # Its rows are the document's rows, rather than details about them.
    counted: bool = True
    # Its kind is not built in.
    declared: bool = False

    @property
    def sql_name(self) -> str:
        return f"data_download_{self.name}"

    @cached_property
    def schema(self) -> pa.Schema:
        """Of the batches that a source gives."""
        return pa.schema(
            (f.label, COLUMN_TYPES[TEXT if f.is_text else f.type].arrow) for f in self.fields
        )

    @cached_property
    def leading(self) -> Field:
        """When a row happened, or for want of a time the first field."""
        return next((field for field in self.fields if field.is_time), self.fields[0])

    @property
    def is_series(self) -> bool:
        return self.samples and self.leading.is_time
