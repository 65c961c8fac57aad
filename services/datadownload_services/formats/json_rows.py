"""Rows as JSON objects, made a column at a time."""

import math
from collections.abc import Container, Sequence
from datetime import datetime
from json.encoder import encode_basestring
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from datadownload_services.formats import spelling
from datadownload_services.formats.arrays import (
    LOCAL_TIME,
    UTC_TIME,
    Array,
    Values,
    bytes_of,
    plain,
)
from datadownload_services.formats.sheet import Batch
from datadownload_services.formats.spelling import Spelling, joined, unless


def json_objects(keys: Sequence[str], batch: Batch, holding_json: Container[str] = ()) -> Array:
    """The text of a column in `holding_json` is written as it is, or as null if it is not JSON."""
    pieces: list[Array | str] = []
    for key, values in zip(keys, batch, strict=True):
        pieces.append(f"{',' if pieces else '{'}{encode_basestring(key)}:")
        pieces.append(_embedded(values) if key in holding_json else _SPELLING.column(values))
    return joined(*pieces, "}")


def _embedded(texts: Values) -> Array:
    return pa.array([text if _is_json(text) else "null" for text in plain(texts)], pa.string())


def _is_json(text: str | None) -> bool:
    try:
        orjson.loads(text or "")
    except orjson.JSONDecodeError:
        return False
    return True


def _value(value: Any) -> bytes:
    if isinstance(value, datetime):
        value = value.isoformat().replace("+00:00", "Z")
    if isinstance(value, str):
        # A lone surrogate comes out as \udXXX, which is its JSON escape.
        return encode_basestring(value).encode("utf-8", "backslashreplace")
    is_null = value is None or not math.isfinite(value)
    return b"null" if is_null else repr(value).lower().encode()


def _strings(texts: Array) -> Array:
    if spelling.has_controls(data := bytes_of(texts)):
        texts = unless(pc.match_substring_regex(texts, r"[\x00-\x1f]"), texts)
    return joined('"', spelling.replaced(texts, data, {"\\": "\\\\", '"': '\\"'}), '"')


_SPELLING = Spelling(
    _value,
    {
        pa.string(): _strings,
        pa.float64(): spelling.float_texts,
        **dict.fromkeys((pa.int64(), pa.bool_()), spelling.usual_texts),
        **dict.fromkeys(
            (LOCAL_TIME, UTC_TIME), lambda times: joined('"', spelling.time_texts(times, "T"), '"')
        ),
    },
)
