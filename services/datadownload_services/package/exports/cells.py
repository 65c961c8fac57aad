"""From whatever a module gives to what a sheet holds."""

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum
from functools import cache
from types import NoneType
from typing import Any

Cell = str | int | float | datetime | None

_AS_THEY_ARE = {str, int, float, NoneType}
# What a spreadsheet's number keeps.
_DIGITS = 15
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = _EPOCH.replace(tzinfo=None)


def cell(value: Any) -> Cell:
    """A time with a zone is put in UTC, and a list or a mapping becomes JSON."""
    type_: type = type(value)
    return _converter(type_)(value)


def column(values: Sequence[Any]) -> Sequence[Cell]:
    """`cell` of each value, with the choice by type made once where it can be."""
    types = set(map(type, values))
    if types <= _AS_THEY_ARE:
        return values
    present = types - {NoneType}
    convert = _converter(present.pop()) if len(present) == 1 else cell
    return [None if value is None else convert(value) for value in values]


@cache
def _converter(type_: type) -> Callable[[Any], Cell]:
    # The first that fits: a bool is an int too, and a datetime a date.
    converters: list[tuple[Any, Callable[[Any], Cell]]] = [
        (NoneType, lambda _: None),
        (Enum, lambda member: cell(member.value)),
        (bool, ("false", "true").__getitem__),
        (int, int),
        (float, float),
        (datetime, _in_utc),
        (date | time, lambda value: value.isoformat()),
        (Decimal, _number_or_digits),
        (bytes, lambda data: data.decode("utf-8", "backslashreplace")),
        (Mapping | list | tuple, _JSON.encode),
    ]
    return next((convert for base, convert in converters if issubclass(type_, base)), str)


def _in_utc(moment: datetime) -> datetime:
    if moment.tzinfo is None:
        return moment
    # Several times faster than astimezone() and replace().
    return _NAIVE_EPOCH + (moment - _EPOCH)


def _number_or_digits(value: Decimal) -> Cell:
    text = str(value)
    if len(text) <= _DIGITS and "E" not in text:
        return int(text) if text.lstrip("-").isdigit() else float(text)
    number = float(text)
    return number if Decimal(f"{number:.{_DIGITS}g}") == value else text


def _nested(value: Any) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    return value.isoformat() if isinstance(value, datetime) else cell(value)


_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_nested)
