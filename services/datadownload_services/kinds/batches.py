"""Between plain values and the typed column batches of a BodyPart."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from datadownload import v1
from datadownload_services.kinds.tables import Field, Table

BATCH_ROWS = 2000
_TARGET_BYTES = 2 * 1024 * 1024
MAX_ROW_BYTES = 16 * 1024 * 1024
_BOOLEANS = {"true": 1, "yes": 1, "1": 1, "false": 0, "no": 0, "0": 0, "": None}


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
    for start in range(0, count, BATCH_ROWS):
        yield from _parts(table, columns, start, min(start + BATCH_ROWS, count))


def _parts(
    table: Table, columns: Mapping[str, Sequence[Any]], start: int, end: int
) -> Iterator[v1.BodyPart]:
    part = table.new_part()
    part.absent_columns.extend(f.label for f in table.fields if f.label not in columns)
    for field, holder in zip(table.fields, table.holders(part), strict=True):
        values = list(columns.get(field.label, ())[start:end])
        values += [None] * (end - start - len(values))
        _fill(holder, values, field)
    if part.ByteSize() <= (_TARGET_BYTES if end - start > 1 else MAX_ROW_BYTES):
        yield part
    elif end - start == 1:
        raise BadValue(f"one row is larger than {MAX_ROW_BYTES >> 20} MiB")
    else:
        del part, holder
        middle = (start + end) // 2
        yield from _parts(table, columns, start, middle)
        yield from _parts(table, columns, middle, end)


def _fill(column: Any, values: list[Any], field: Field) -> None:
    if field.type == v1.COLUMN_TYPE_BOOLEAN:
        values = [as_flag(value, field.label) for value in values]
    types = set(map(type, values))
    if field.is_text:
        if types != {str}:
            column.nulls.extend([row for row, value in enumerate(values) if value is None])
            values = [as_text(value) for value in values]
        column.values.extend([text.encode("utf-8", "surrogatepass") for text in values])
        return
    number = float if field.type == v1.COLUMN_TYPE_NUMBER else int
    if types != {number}:
        values = [as_number(value, number, field.label) for value in values]
        column.nulls.extend([row for row, value in enumerate(values) if value is None])
    try:
        column.values.extend([0 if value is None else value for value in values])
    except ValueError:
        raise BadValue(f"{field.label} holds a number that is out of range") from None


def as_flag(value: object, name: str) -> int | None:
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


def column_values(column: Any) -> list[Any]:
    values: list[Any] = column.values[:]
    for row in column.nulls:
        values[row] = None
    return values
