"""Columns as Arrow arrays, and the way into them from plain values."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache
from types import NoneType
from typing import Any, TypeAlias

import pyarrow as pa

# An Arrow array. Its stubs would only get in the way.
Array: TypeAlias = Any
# An Arrow array, or where its cells differ in type or are not valid Unicode, their plain values.
Values: TypeAlias = Any

LOCAL_TIME, UTC_TIME = pa.timestamp("us"), pa.timestamp("us", "UTC")

_TYPES: dict[type, pa.DataType] = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    date: pa.date32(),
    datetime: LOCAL_TIME,
}


@lru_cache(maxsize=256, typed=True)
def scalar(value: str | bytes | float | bool) -> Any:
    """Left to guess a plain value's type, Arrow takes twenty times as long as for a small call."""
    return pa.scalar(value, pa.binary() if isinstance(value, bytes) else _TYPES[type(value)])


TRUE, FALSE = scalar(True), scalar(False)

# The stubs lack these two.
arange: Callable[[int, int], Array] = pa.arange  # type: ignore[attr-defined]
concat_batches: Callable[[Sequence[pa.RecordBatch]], pa.RecordBatch] = pa.concat_batches  # type: ignore[attr-defined]


def typed(values: Values) -> Values:
    """As an array, if one can hold these very values."""
    if isinstance(values, pa.Array):
        return values
    types = set(map(type, values)) - {NoneType} or {str}
    if len(types) > 1 or (type_ := _TYPES.get(types.pop())) is None:
        return values
    if type_ == LOCAL_TIME:
        zones = {moment.tzinfo for moment in values if moment}
        if zones not in ({None}, {UTC}):
            return values
        type_ = UTC_TIME if zones == {UTC} else LOCAL_TIME
    with suppress(UnicodeEncodeError, OverflowError):
        return pa.array(values, type_)
    return values


def plain(values: Values) -> Sequence[Any]:
    if not isinstance(values, pa.Array):
        return values  # type: ignore[no-any-return]
    return values.to_pylist()


def decoded(raws: Array) -> Values:
    """From UTF-8 that may hold encoded lone surrogates."""
    try:
        return raws.cast(pa.string())
    except pa.ArrowInvalid:
        return [
            None if raw is None else raw.decode("utf-8", "surrogatepass") for raw in plain(raws)
        ]


def bytes_of(texts: Array) -> bytes:
    """All of its texts, one after the other."""
    _, offsets, data = texts.buffers()
    if not len(texts) or data is None:
        return b""
    ends = memoryview(offsets).cast("i")
    return bytes(memoryview(data)[ends[texts.offset] : ends[texts.offset + len(texts)]])
