"""From plain values to Arrow batches, and batches as messages."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from types import NoneType
from typing import Any

import pyarrow as pa

from datadownload import v1
from datadownload_services.formats.arrays import Array
from datadownload_services.kinds.column_types import BOOLEAN, NUMBER
from datadownload_services.kinds.tables import Field, Table

BATCH_ROWS = 2000
_TARGET_BYTES = 2 * 1024 * 1024
MAX_ROW_BYTES = 16 * 1024 * 1024
_BOOLEANS = {"": None} | dict.fromkeys(("true", "yes", "1"), True)
_BOOLEANS |= dict.fromkeys(("false", "no", "0"), False)


class BadValue(ValueError):
    """The upstream sent something that the kind cannot store. The message says what."""


def parts_from_rows(table: Table, rows: Sequence[Mapping[str, Any]]) -> Iterator[v1.BodyPart]:
    found = [field.label for field in table.fields if any(field.label in row for row in rows)]
    columns = {label: [row.get(label) for row in rows] for label in found}
    return parts_from_columns(table, columns, len(rows))


def parts_from_columns(
    table: Table, columns: Mapping[str, Sequence[Any]], count: int
) -> Iterator[v1.BodyPart]:
    """Encode `count` rows. A column that is missing is absent, which is not the same as null."""
    for name, values in columns.items():
        # Which rows a short array lacks is unknown, though the contract says that it is the last.
        if len(values) > count or (table.declared and len(values) < count):
            raise BadValue(f"{name} has {len(values)} values for {count} rows")
    absent = [field.label for field in table.fields if field.label not in columns]
    for start in range(0, count, BATCH_ROWS):
        arrays, size = [], min(BATCH_ROWS, count - start)
        for field, type_ in zip(table.fields, table.schema.types, strict=True):
            values = list(columns.get(field.label, ())[start : start + size])
            arrays.append(_array(values + [None] * (size - len(values)), field, type_))
        for rows in pack(table.name, pa.RecordBatch.from_arrays(arrays, schema=table.schema)):
            if rows.count == 1 and len(rows.arrow) > MAX_ROW_BYTES:
                raise BadValue(f"one row is larger than {MAX_ROW_BYTES >> 20} MiB")
            yield v1.BodyPart(rows=rows, absent_columns=absent)


def pack(name: str, batch: pa.RecordBatch) -> Iterator[v1.TableBatch]:
    """In as many messages as its size needs. `name` stands for its schema."""
    data = batch.serialize()
    if data.size <= _TARGET_BYTES or len(batch) == 1:
        yield v1.TableBatch(table=name, count=len(batch), arrow=data.to_pybytes())
    else:
        del data
        yield from pack(name, batch[: len(batch) // 2])
        yield from pack(name, batch[len(batch) // 2 :])


def unpack(rows: v1.TableBatch, schema: pa.Schema) -> pa.RecordBatch:
    batch = pa.ipc.read_record_batch(pa.py_buffer(rows.arrow), schema)
    batch.validate(full=True)
    return batch


def _array(values: Sequence[Any], field: Field, type_: pa.DataType) -> Array:
    """Values that are all of the column's own type need no look at each."""
    types = set(map(type, values)) - {NoneType}
    if field.is_text:
        if types <= {str}:
            with suppress(UnicodeEncodeError):
                return pa.array(values, type_)
        values = [v if v is None else as_text(v).encode("utf-8", "surrogatepass") for v in values]
    elif field.type == BOOLEAN:
        values = [as_flag(value, field.label) for value in values]
    elif not types <= {number := float if field.type == NUMBER else int}:
        if field.type == NUMBER and types <= {int, float}:
            with suppress(pa.ArrowInvalid):
                return pa.array(values, type_)
        values = [as_number(value, number, field.label) for value in values]
    try:
        return pa.array(values, type_)
    except OverflowError:
        raise BadValue(f"{field.label} holds a number that is out of range") from None


def as_flag(value: object, name: str) -> bool | None:
    word = as_text(value).strip().lower()
    if word not in _BOOLEANS:
        raise BadValue(f"{name} holds {ascii(value)[:60]}, which is neither true nor false")
    return _BOOLEANS[word]


def as_text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def as_number(value: Any, number: type[float] | type[int], name: str) -> float | None:
    if value is None or value == "":
        return None
    try:
        converted = number(value)
        if number is float or isinstance(value, str) or converted == value:
            return converted
    except (TypeError, ValueError, OverflowError):
        pass
    expected = "a number" if number is float else "a whole number"
    raise BadValue(f"{name} holds {ascii(value)[:60]}, which is not {expected}")
