"""CSV that spreadsheets open correctly and safely."""

import codecs
import math
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime
from typing import IO, Any, BinaryIO

from datadownload_services.formats.plain_text import encode_utf8, spell_non_finite
from datadownload_services.formats.sheet import Batch, CellType, Sheet, count_rows
from datadownload_services.formats.typed_table import FieldType

# Spreadsheets may trim spaces first, and in East Asian locales they accept the full-width signs.
_FORMULA_START = re.compile(r"[\t\r\n]|[\s\0]*[-=+@－＝＋＠]")
_SIGNED_NUMBER = re.compile(r"[-+][0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_WHOLE_SECONDS = re.compile(r"(\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d)(Z?)")
_FIELD = re.compile(r',((?:"[^"]*")+|[^,]*)')
_MAY_HOLD_TIMES = {
    CellType.TIME,
    CellType.ANY,
    CellType.INSTANT,
    FieldType.LOCAL_TIME,
    FieldType.UTC_TIME,
}


class CsvWriter:
    """Writes RFC 4180 in UTF-8 with a BOM. Text that looks like a formula gains a leading `'`.

    Readers such as pandas take a column's format from its first time, so if one time has a fraction
    then all have. Rows that were written before it are written again: `out` must be readable too.
    """

    def __init__(self, out: BinaryIO, columns: Sequence[tuple[str, CellType | FieldType]]) -> None:
        self._out = out
        self._encoders = [_ENCODERS[type_] for _, type_ in columns]
        out.write(codecs.BOM_UTF8)
        out.write(_lines([[_text_field(header) for header, _ in columns]]))
        self._start = out.tell()
        self._whole = {n: type_ for n, (_, type_) in enumerate(columns) if type_ in _MAY_HOLD_TIMES}
        self._fractional: list[int] = []

    def write(self, batch: Batch) -> None:
        count_rows(batch, len(self._encoders))
        fields = [map(encode, values) for encode, values in zip(self._encoders, batch, strict=True)]
        if found := [n for n, type_ in self._whole.items() if _has_fraction(type_, batch[n])]:
            self._add_fractions(found)
        for n in self._fractional:
            fields[n] = map(_with_fraction, fields[n])
        self._out.write(_lines(zip(*fields, strict=True)))

    def close(self) -> None:
        self._out.flush()

    def _add_fractions(self, columns: list[int]) -> None:
        self._fractional += columns
        self._whole = {n: type_ for n, type_ in self._whole.items() if n not in columns}
        with tempfile.TemporaryFile() as earlier:
            self._out.seek(self._start)
            shutil.copyfileobj(self._out, earlier)
            earlier.seek(0)
            # Rows only grow, so nothing of the old ones is left.
            self._out.seek(self._start)
            for fields in _written_rows(earlier):
                for n in columns:
                    fields[n] = _with_fraction(fields[n])
                self._out.write(_lines([fields]))


def write_csv(out: BinaryIO, sheet: Sheet) -> None:
    writer = CsvWriter(out, [(column.header, column.type) for column in sheet.columns])
    for batch in sheet.batches:
        writer.write(batch)


def _lines(rows: Iterable[Iterable[str]]) -> bytes:
    # Readers skip a blank line, so a lone empty field is quoted.
    return encode_utf8("".join([(",".join(row) or '""') + "\r\n" for row in rows]))


def _written_rows(file: IO[bytes]) -> Iterator[list[str]]:
    """What `_lines` was given, with the quotes still on."""
    lines: list[bytes] = []
    quotes = 0
    for line in file:
        lines.append(line)
        quotes += line.count(b'"')
        if quotes % 2 == 0:
            row = b"".join(lines).decode().removesuffix("\r\n")
            yield _FIELD.findall(f",{row}") if quotes else row.split(",")
            lines, quotes = [], 0


def _has_fraction(type_: CellType | FieldType, values: Sequence[Any]) -> bool:
    if type_ is CellType.INSTANT:
        return any("." in text for text in values if text)
    return any(value.microsecond for value in values if isinstance(value, datetime))


def _with_fraction(field: str) -> str:
    return f"{time[1]}.000000{time[2]}" if (time := _WHOLE_SECONDS.fullmatch(field)) else field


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


def _any_field(value: datetime | str | float | None) -> str:
    return _number_field(value) if isinstance(value, int | float) else _time_field(value)


def _utc_time_field(value: datetime | None) -> str:
    return value.isoformat().replace("+00:00", "Z") if value else ""


def _date_field(value: date | None) -> str:
    return value.isoformat() if value else ""


_ENCODERS: dict[CellType | FieldType, Callable[[Any], str]] = {
    CellType.TEXT: _text_field,
    CellType.NUMBER: _number_field,
    CellType.TIME: _time_field,
    CellType.ANY: _any_field,
    CellType.INSTANT: _text_field,
    FieldType.TEXT: _text_field,
    FieldType.NUMBER: _number_field,
    FieldType.INTEGER: _number_field,
    FieldType.BOOLEAN: {True: "true", False: "false", None: ""}.__getitem__,
    FieldType.DATE: _date_field,
    FieldType.LOCAL_TIME: _time_field,
    FieldType.UTC_TIME: _utc_time_field,
}
