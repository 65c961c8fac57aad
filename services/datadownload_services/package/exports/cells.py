"""From whatever a module gives to what a sheet holds."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

Cell = str | int | float | datetime | None

_AS_THEY_ARE = {str, int, float, type(None)}
# What a spreadsheet's number keeps.
_DIGITS = 15


def cell(value: Any) -> Cell:
    """A time with a zone is put in UTC, and a list or a mapping becomes JSON."""
    match value:
        case bool():
            return "true" if value else "false"
        case None | str() | int() | float():
            return value
        case datetime():
            return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        case date() | time():
            return value.isoformat()
        case Decimal() if value.is_finite() and len(value.as_tuple().digits) <= _DIGITS:
            return float(value) if abs(value.adjusted()) < 300 else str(value)
        case bytes():
            return value.decode("utf-8", "backslashreplace")
        case Mapping() | list() | tuple():
            return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_nested)
    return str(value)


def column(values: Sequence[Any]) -> Sequence[Cell]:
    return values if set(map(type, values)) <= _AS_THEY_ARE else list(map(cell, values))


def _nested(value: Any) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    return value.isoformat() if isinstance(value, datetime) else cell(value)
