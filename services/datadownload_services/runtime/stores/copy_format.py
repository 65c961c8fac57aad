"""Rows in the binary format of PostgreSQL's COPY.

asyncpg encodes a value at a time, on the event loop. This goes a column at a time, in any thread.
"""

import struct
from collections.abc import Callable, Sequence
from typing import Any

Fields = list[bytes]

_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER = b"\xff\xff"
_NULL = b"\xff\xff\xff\xff"
_JSONB_VERSION = b"\x01"
# PostgreSQL counts from the year 2000.
_EPOCH = 946_684_800_000_000

_length = struct.Struct("!i").pack


def copy_data(columns: Sequence[tuple[str, Sequence[Any]]]) -> bytes:
    """Each column comes with the name of its type in PostgreSQL."""
    count, stride = len(columns[0][1]), len(columns) + 1
    pieces = [struct.pack("!h", len(columns))] * (count * stride)
    for place, (type_name, values) in enumerate(columns, 1):
        encode = _ENCODERS[type_name]
        # Many columns of a log are the same all day. Floats are equal without being the same.
        if type_name != "float8" and values and values[0] == values[-1] and _all_same(values):
            pieces[place::stride] = encode(values[:1]) * count
        else:
            pieces[place::stride] = encode(values)
    return b"".join((_HEADER, b"".join(pieces), _TRAILER))


def _all_same(values: Sequence[Any]) -> bool:
    return values.count(values[0]) == len(values)


def _bytes(values: Sequence[bytes | None]) -> Fields:
    return [_NULL if value is None else _length(len(value)) + value for value in values]


def _json(texts: Sequence[bytes | None]) -> Fields:
    return [
        _NULL if text is None else _length(len(text) + 1) + _JSONB_VERSION + text for text in texts
    ]


def _numbers(code: str) -> Callable[[Sequence[float | None]], Fields]:
    pack, size = struct.Struct(f"!i{code}").pack, struct.calcsize(f"!{code}")
    return lambda values: [_NULL if value is None else pack(size, value) for value in values]


def _times(counts: Sequence[int | None]) -> Fields:
    """From microseconds since 1970."""
    pack = struct.Struct("!iq").pack
    return [_NULL if count is None else pack(8, count - _EPOCH) for count in counts]


_ENCODERS: dict[str, Callable[[Sequence[Any]], Fields]] = {
    "bytea": _bytes,
    "uuid": _bytes,
    "jsonb": _json,
    "bool": _numbers("?"),
    "int4": _numbers("i"),
    "int8": _numbers("q"),
    "float8": _numbers("d"),
    "timestamp": _times,
    "timestamptz": _times,
}
