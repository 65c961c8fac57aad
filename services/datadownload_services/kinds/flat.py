"""A structured kind as one typed table."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from datadownload import v1
from datadownload_services.kinds.column_types import COLUMN_TYPES


@dataclass(frozen=True)
class FlatColumn:
    name: str
    type: v1.ColumnType.ValueType
    # By type, it gives bytea, float8, int8, bool, timestamp or timestamptz.
    sql: str

    @property
    def schema(self) -> v1.ColumnSchema:
        return v1.ColumnSchema(name=self.name, type=self.type)


@dataclass(frozen=True, kw_only=True)
class FlatTable:
    # What follows FROM. It has the column `document_id`.
    source: str
    # What follows ORDER BY: the upstream's order, with no ties within a document.
    order: str = "seq"
    columns: tuple[FlatColumn, ...]
    # The expressions for when a row happened, if the kind knows. Each is also a column's.
    local_time: str | None = None
    utc_time: str | None = None

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema((each.name, COLUMN_TYPES[each.type].arrow) for each in self.columns)

    @cached_property
    def schema_name(self) -> str:
        """Differs wherever the columns do."""
        columns = [(column.name, column.type) for column in self.columns]
        return hashlib.sha256(repr(columns).encode()).hexdigest()[:12]

    def select(
        self, expressions: Iterable[str], where: Iterable[str] = (), *, ordered: bool = True
    ) -> str:
        """A query over the rows of the document `$1`. LIMIT or GROUP BY may be appended."""
        conditions = " AND ".join(["document_id = $1", *(f"({sql})" for sql in where)])
        query = f"SELECT {', '.join(expressions)} FROM {self.source} WHERE {conditions}"
        return f"{query} ORDER BY {self.order}" if ordered else query
