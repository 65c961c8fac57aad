"""CSV that spreadsheets open correctly and safely."""

import codecs
import math
import re
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, BinaryIO

from datadownload_services.formats.plain_text import encode_utf8, spell_non_finite
from datadownload_services.formats.sheet import CellType, Sheet, count_rows

# Spreadsheets may trim spaces first, and in East Asian locales they accept the full-width signs.
_FORMULA_START = re.compile(r"[\t\r\n]|[\s\0]*[-=+@－＝＋＠]")
_SIGNED_NUMBER = re.compile(r"[-+][0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def write_csv(out: BinaryIO, sheet: Sheet) -> None:
    """Write RFC 4180 in UTF-8 with a BOM. Text that looks like a formula gains a leading `'`."""
    out.write(codecs.BOM_UTF8)
    out.write(_lines([[_text_field(column.header) for column in sheet.columns]]))
    encoders = [_ENCODERS[column.type] for column in sheet.columns]
    for batch in sheet.batches:
        count_rows(batch, len(encoders))
        fields = [map(encode, values) for encode, values in zip(encoders, batch, strict=True)]
        out.write(_lines(zip(*fields, strict=True)))


def _lines(rows: Iterable[Iterable[str]]) -> bytes:
    # Readers skip a blank line, so a lone empty field is quoted.
    return encode_utf8("".join([(",".join(row) or '""') + "\r\n" for row in rows]))


def _text_field(value: str | None) -> str:
    if not value:
        return ""
    if _FORMULA_START.match(value) and not _SIGNED_NUMBER.fullmatch(value):
        value = "'" + value
    if '"' in value or "," in value or "\n" in value or "\r" in value:
        return '"' + value.replace('"', '""') + '"'
    return value


def _number_field(value: float | None) -> str:
    if value is None:
        return ""
    if isinstance(value, float) and not math.isfinite(value):
        return _text_field(spell_non_finite(value))
    return str(value)


def _time_field(value: datetime | str | None) -> str:
    return value.isoformat(" ") if isinstance(value, datetime) else _text_field(value)


_ENCODERS: dict[CellType, Callable[[Any], str]] = {
    CellType.TEXT: _text_field,
    CellType.NUMBER: _number_field,
    CellType.TIME: _time_field,
}
