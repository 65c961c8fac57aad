"""A structured kind as one typed table, and that table's rows as a TableBatch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from datadownload import v1
from datadownload_services.formats.sheet import Batch
from datadownload_services.kinds.batches import column_values

_MICROSECOND = timedelta(microseconds=1)
_UTC_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCHS = {
    v1.COLUMN_TYPE_LOCAL_TIME: _UTC_EPOCH.replace(tzinfo=None),
    v1.COLUMN_TYPE_UTC_TIME: _UTC_EPOCH,
}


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

    def select(
        self, expressions: Iterable[str], where: Iterable[str] = (), *, ordered: bool = True
    ) -> str:
        """A query over the rows of the document `$1`. LIMIT or GROUP BY may be appended."""
        conditions = " AND ".join(["document_id = $1", *(f"({sql})" for sql in where)])
        query = f"SELECT {', '.join(expressions)} FROM {self.source} WHERE {conditions}"
        return f"{query} ORDER BY {self.order}" if ordered else query


def to_table_batch(schemas: Sequence[v1.ColumnSchema], batch: Batch) -> v1.TableBatch:
    """Encode a query's result, given column by column as PostgreSQL's driver returns it."""
    encoded = v1.TableBatch()
    for schema, values in zip(schemas, batch, strict=True):
        _fill(encoded.columns.add(schema=schema), values)
    return encoded


def _fill(column: v1.TableColumn, values: Sequence[Any]) -> None:
    holder = holder_of(column)
    holder.SetInParent()
    if (epoch := _EPOCHS.get(column.schema.type)) is not None:
        values = [moment and (moment - epoch) // _MICROSECOND for moment in values]
    elif column.schema.type == v1.COLUMN_TYPE_BOOLEAN:
        values = [None if value is None else int(value) for value in values]
    if None in values:
        holder.nulls.extend([row for row, value in enumerate(values) if value is None])
        placeholder = b"" if column.schema.type == v1.COLUMN_TYPE_TEXT else 0
        values = [placeholder if value is None else value for value in values]
    holder.values.extend(values)


def holder_of(column: v1.TableColumn) -> v1.TextColumn | v1.DoubleColumn | v1.IntegerColumn:
    """Where a column of its type keeps its values."""
    if column.schema.type == v1.COLUMN_TYPE_TEXT:
        return column.texts
    return column.doubles if column.schema.type == v1.COLUMN_TYPE_NUMBER else column.integers


def from_table_batch(batch: v1.TableBatch) -> list[list[Any]]:
    """Column by column: str, float, int, bool, naive or UTC datetime, and None for null."""
    return [values_of(column) for column in batch.columns]


def values_of(column: v1.TableColumn) -> list[Any]:
    values = column_values(holder_of(column))
    if column.schema.type == v1.COLUMN_TYPE_TEXT:
        return [None if raw is None else raw.decode("utf-8", "surrogatepass") for raw in values]
    if column.schema.type == v1.COLUMN_TYPE_BOOLEAN:
        return [None if value is None else bool(value) for value in values]
    if (epoch := _EPOCHS.get(column.schema.type)) is not None:
        return [None if count is None else epoch + count * _MICROSECOND for count in values]
    return values
