"""CSV that spreadsheets open correctly and safely."""

import codecs
import math
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from functools import partial
from typing import IO, Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from datadownload_services.formats import spelling
from datadownload_services.formats.arrays import (
    LOCAL_TIME,
    UTC_TIME,
    Array,
    Values,
    bytes_of,
    scalar,
    typed,
)
from datadownload_services.formats.plain_text import encode_utf8, spell_non_finite, spell_time
from datadownload_services.formats.sheet import Batch, Sheet, count_rows
from datadownload_services.formats.spelling import Spelling, joined, unless

# Spreadsheets may trim spaces first, and in East Asian locales they accept the full-width signs.
_FORMULA_START = re.compile(r"[\t\r\n]|[\s\0]*[-=+@－＝＋＠]")
# In RE2, and wider than that.
_MAY_BE_FORMULA = r"^[\pC\pZ=+@－＝＋＠-]"
_SIGNED_NUMBER = re.compile(r"[-+][0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_WHOLE_SECONDS = r"^(\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d)(Z?)$"
_WITH_FRACTION = r"\1.000000\2"
_FIELD = re.compile(r',((?:"[^"]*")+|[^,]*)')


class CsvWriter:
    """Writes RFC 4180 in UTF-8 with a BOM. Text that looks like a formula gains a leading `'`.

    Readers such as pandas take a column's format from its first time, so if one time has a fraction
    then all have. Rows that were written before it are written again: `out` must be readable too.
    """

    def __init__(self, out: BinaryIO, headers: Sequence[str]) -> None:
        self._out = out
        self._width = len(headers)
        out.write(codecs.BOM_UTF8)
        out.write(_line(map(_text_field, headers)))
        self._start = out.tell()
        self._fractional: list[int] = []

    def write(self, batch: Batch) -> None:
        if not count_rows(batch, self._width):
            return
        columns = list(map(typed, batch))
        whole = (n for n in range(self._width) if n not in self._fractional)
        if found := [n for n in whole if _has_fraction(columns[n])]:
            self._add_fractions(found)
        fields = list(map(_SPELLING.column, columns))
        for n in self._fractional:
            fields[n] = pc.replace_substring_regex(fields[n], _WHOLE_SECONDS, _WITH_FRACTION)
        rows = joined(*fields, separator=",")
        if self._width == 1:
            rows = pc.if_else(pc.equal(rows, scalar("")), scalar('""'), rows)
        self._out.write(bytes_of(joined(rows, "\r\n")))

    def close(self) -> None:
        self._out.flush()

    def _add_fractions(self, columns: list[int]) -> None:
        self._fractional += columns
        with tempfile.TemporaryFile() as earlier:
            self._out.seek(self._start)
            shutil.copyfileobj(self._out, earlier)
            earlier.seek(0)
            # Rows only grow, so nothing of the old ones is left.
            self._out.seek(self._start)
            for fields in _written_rows(earlier):
                for n in columns:
                    fields[n] = re.sub(_WHOLE_SECONDS, _WITH_FRACTION, fields[n])
                self._out.write(_line(fields))


def write_csv(out: BinaryIO, sheet: Sheet) -> None:
    writer = CsvWriter(out, [column.header for column in sheet.columns])
    for batch in sheet.batches:
        writer.write(batch)


def _line(fields: Iterable[str]) -> bytes:
    # Readers skip a blank line, so a lone empty field is quoted.
    return encode_utf8((",".join(fields) or '""') + "\r\n")


def _written_rows(file: IO[bytes]) -> Iterator[list[str]]:
    """The fields of each row, with the quotes still on."""
    lines: list[bytes] = []
    quotes = 0
    for line in file:
        lines.append(line)
        quotes += line.count(b'"')
        if quotes % 2 == 0:
            row = b"".join(lines).decode().removesuffix("\r\n")
            yield _FIELD.findall(f",{row}") if quotes else row.split(",")
            lines, quotes = [], 0


def _has_fraction(values: Values) -> bool:
    if not isinstance(values, pa.Array):
        return any(value.microsecond for value in values if isinstance(value, datetime))
    is_time = pa.types.is_timestamp(values.type)
    return is_time and bool(pc.max(pc.subsecond(values.view(LOCAL_TIME))).as_py())


def _text_field(value: str | None) -> str:
    if not value:
        return ""
    if _FORMULA_START.match(value) and not _SIGNED_NUMBER.fullmatch(value):
        value = "'" + value
    if '"' in value or "," in value or "\n" in value or "\r" in value:
        return '"' + value.replace('"', '""') + '"'
    return value


def _field(value: Any) -> bytes:
    if isinstance(value, bool):
        text = str(value).lower()
    elif isinstance(value, float) and not math.isfinite(value):
        text = _text_field(spell_non_finite(value))
    elif isinstance(value, datetime):
        text = spell_time(value)
    else:
        text = str(value) if isinstance(value, int | float | date) else _text_field(value)
    return encode_utf8(text)


def _text_fields(texts: Array) -> Array:
    odd, data = pc.match_substring_regex(texts, _MAY_BE_FORMULA), bytes_of(texts)
    if any(character in data for character in b'",\r\n'):
        quoted = joined('"', spelling.replaced(texts, data, {'"': '""'}), '"')
        texts = pc.if_else(pc.match_substring_regex(texts, r'[",\r\n]'), quoted, texts)
    return unless(odd, texts)


_SPELLING = Spelling(
    _field,
    {
        pa.string(): _text_fields,
        pa.float64(): spelling.float_texts,
        **dict.fromkeys((pa.int64(), pa.bool_(), pa.date32()), spelling.usual_texts),
        LOCAL_TIME: partial(spelling.time_texts, between=" "),
        UTC_TIME: partial(spelling.time_texts, between="T"),
    },
)
