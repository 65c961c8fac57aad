"""Between plain values and the typed column batches of a BodyPart."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from datadownload import v1

_MAX_ROWS = 2000
_TARGET_BYTES = 2 * 1024 * 1024
MAX_ROW_BYTES = 16 * 1024 * 1024


class BadValue(ValueError):
    """The upstream sent something that the kind cannot store. The message says what."""


def field_names(table: str) -> list[str]:
    """A table's fields, by their JSON names."""
    batch = getattr(v1.BodyPart(), table)
    return [field.json_name for field in batch.DESCRIPTOR.fields]


def parts_from_rows(table: str, rows: Sequence[Mapping[str, Any]]) -> Iterator[v1.BodyPart]:
    columns = {name: [row.get(name) for row in rows] for name in field_names(table)}
    return parts_from_columns(table, columns, len(rows))


def parts_from_columns(
    table: str, columns: Mapping[str, Sequence[Any]], count: int
) -> Iterator[v1.BodyPart]:
    """Encode `count` rows. A column that is short or missing is padded with nulls."""
    for name, values in columns.items():
        if len(values) > count:
            raise BadValue(f"{name} has {len(values)} values for {count} rows")
    for start in range(0, count, _MAX_ROWS):
        yield from _parts(table, columns, start, min(start + _MAX_ROWS, count))


def _parts(
    table: str, columns: Mapping[str, Sequence[Any]], start: int, end: int
) -> Iterator[v1.BodyPart]:
    part = v1.BodyPart()
    batch = getattr(part, table)
    for field in batch.DESCRIPTOR.fields:
        values = list(columns.get(field.json_name, ())[start:end])
        values += [None] * (end - start - len(values))
        _fill(getattr(batch, field.name), values, field.json_name)
    if part.ByteSize() <= (_TARGET_BYTES if end - start > 1 else MAX_ROW_BYTES):
        yield part
    elif end - start == 1:
        raise BadValue(f"one row is larger than {MAX_ROW_BYTES >> 20} MiB")
    else:
        del part, batch
        middle = (start + end) // 2
        yield from _parts(table, columns, start, middle)
        yield from _parts(table, columns, middle, end)


def _fill(column: Any, values: list[Any], name: str) -> None:
    types = set(map(type, values))
    if isinstance(column, v1.TextColumn):
        if types != {str}:
            column.nulls.extend([row for row, value in enumerate(values) if value is None])
            values = [as_text(value) for value in values]
        column.values.extend([text.encode("utf-8", "surrogatepass") for text in values])
        return
    number = float if isinstance(column, v1.DoubleColumn) else int
    if types != {number}:
        values = [_as_number(value, number, name) for value in values]
        column.nulls.extend([row for row, value in enumerate(values) if value is None])
    try:
        column.values.extend([0 if value is None else value for value in values])
    except ValueError:
        raise BadValue(f"{name} holds a number that is out of range") from None


def as_text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _as_number(value: Any, number: type[float] | type[int], name: str) -> float | None:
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


def rows_in(batch: Any) -> int:
    return len(getattr(batch, batch.DESCRIPTOR.fields[0].name).values)
