"""The XML of worksheet cells, made a column at a time."""

import math
import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any

import orjson

from datadownload_services.formats.plain_text import (
    cut_utf16,
    encode_utf8,
    spell_non_finite,
    utf16_length,
)
from datadownload_services.formats.sheet import CellType

# The `s` attributes below are positions in <cellXfs>.
STYLES = (
    '<numFmts count="2">'
    r'<numFmt numFmtId="164" formatCode="yyyy\-mm\-dd\ hh:mm:ss"/>'
    r'<numFmt numFmtId="165" formatCode="yyyy\-mm\-dd\ hh:mm:ss.000"/></numFmts>'
    '<fonts count="2"><font><sz val="11"/><name val="Calibri"/></font>'
    '<font><b/><sz val="11"/><name val="Calibri"/></font></fonts>'
    '<fills count="2"><fill><patternFill patternType="none"/></fill>'
    '<fill><patternFill patternType="gray125"/></fill></fills>'
    '<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>'
    '<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>'
    '<cellXfs count="5"><xf numFmtId="0" fontId="0" fillId="0" borderId="0" xfId="0"/>'
    '<xf numFmtId="0" fontId="1" fillId="0" borderId="0" xfId="0" applyFont="1"/>'
    '<xf numFmtId="164" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/>'
    '<xf numFmtId="165" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/>'
    '<xf numFmtId="1" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/></cellXfs>'
    '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>'
)
_HEADER = b'<c s="1" t="inlineStr"><is>%b</is></c>'
_TIME = b'<c s="2"><v>%b</v></c>'
_FRACTIONAL_TIME = b'<c s="3"><v>%b</v></c>'
# The general format would show an id of 12 digits as 1.23457E+11.
_INTEGER = b'<c s="4"><v>%d</v></c>'
_FLOAT = b"<c><v>%b</v></c>"
_TEXT = b'<c t="inlineStr"><is>%b</is></c>'
_RUN = b'<t xml:space="preserve">%b</t>'
_BLANK = b"<c/>"
_TEXT_OPEN, _TEXT_CLOSE = (_TEXT % _RUN).split(b"%b")

_LONGEST_TEXT = 32_767  # in UTF-16 units
_SURELY_FITS = _LONGEST_TEXT // 2  # in characters
_INEXACT_FROM = 10**15  # Excel keeps 15 digits
_EPOCH = datetime.fromisoformat("1899-12-30")
_DAY = timedelta(days=1)
# Excel believes in 29 February 1900, so readers disagree about every earlier serial number.
_FIRST_TIME = datetime.fromisoformat("1900-03-01")
_LAST_TIME = datetime.fromisoformat("9999-12-31 23:59:59.999")

_NOT_XML_CLASS = "\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff"
_NOT_XML = re.compile(f"[{_NOT_XML_CLASS}]")
_NOT_XML_BYTES = bytes(set(range(0x20)) - set(b"\t\n\r"))
# An underscore that would read as the start of an `_xHHHH_` escape, be it closed by the text's own
# underscore or by that of a real escape. LibreOffice accepts fewer than four digits.
_FALSE_ESCAPE = re.compile(f"_(?=x[0-9A-Fa-f]{{1,4}}[_{_NOT_XML_CLASS}])")


def column_cells(cell_type: CellType, values: Sequence[Any]) -> list[bytes]:
    """One <c> element for each value."""
    return _ENCODERS[cell_type](values)


def header_cell(text: str) -> bytes:
    return _HEADER % _string_item(text)


def _text_cells(values: Sequence[str | None]) -> list[bytes]:
    if None not in values:
        return _present_text_cells(values)  # type: ignore[arg-type]
    cells = iter(_present_text_cells([value for value in values if value is not None]))
    return [_BLANK if value is None else next(cells) for value in values]


def _present_text_cells(texts: Sequence[str]) -> list[bytes]:
    # Nearly every column needs no more than XML escaping, which is far cheaper done in one piece.
    joined = "\0".join(texts)
    data = encode_utf8(joined)
    only_separators = len(data) - len(data.translate(None, _NOT_XML_BYTES)) == len(texts) - 1
    if (
        only_separators
        and max(map(len, texts)) <= _SURELY_FITS
        and "\ufffe" not in joined
        and "\uffff" not in joined
        and not _FALSE_ESCAPE.search(joined)
    ):
        return [_TEXT_OPEN + text + _TEXT_CLOSE for text in _escape_xml(data).split(b"\0")]
    return [_text_cell(text) for text in texts]


def _text_cell(text: str) -> bytes:
    return _TEXT % _string_item(text)


def _string_item(text: str) -> bytes:
    if len(text) > _SURELY_FITS and utf16_length(text) > _LONGEST_TEXT:
        note = f"… [cut from {len(text):,} characters; CSV and JSON hold the whole value]"
        text = cut_utf16(text, _LONGEST_TEXT - len(note)) + note
    # The standard protects a false escape with `_x005F_`, which openpyxl leaves undecoded in inline
    # strings. Ending a rich-text run after the underscore hides it from every reader instead.
    ends = [match.end() for match in _FALSE_ESCAPE.finditer(text)]
    if not ends:
        return _run(text)
    spans = zip([0, *ends], [*ends, len(text)], strict=True)
    return b"".join(b"<r>%b</r>" % _run(text[start:end]) for start, end in spans)


def _run(text: str) -> bytes:
    return _RUN % _escape_xml(encode_utf8(_NOT_XML.sub(_escape_character, text)))


def _escape_character(match: re.Match[str]) -> str:
    return f"_x{ord(match[0]):04X}_"


def _escape_xml(data: bytes) -> bytes:
    # A parser would turn a literal CR into LF.
    return (
        data.replace(b"&", b"&amp;")
        .replace(b"<", b"&lt;")
        .replace(b">", b"&gt;")
        .replace(b"\r", b"&#13;")
    )


def _number_cells(values: Sequence[float | None]) -> list[bytes]:
    return [_BLANK if value is None else _number_cell(value) for value in values]


def _number_cell(value: float) -> bytes:
    if isinstance(value, int):
        return _INTEGER % value if abs(value) < _INEXACT_FROM else _text_cell(str(value))
    if math.isfinite(value):
        return _FLOAT % orjson.dumps(value)
    return _text_cell(spell_non_finite(value))


def _time_cells(values: Sequence[datetime | str | None]) -> list[bytes]:
    # orjson prints the shortest exact form of a float several times faster than repr().
    return [
        (_FRACTIONAL_TIME if value.microsecond else _TIME) % orjson.dumps((value - _EPOCH) / _DAY)
        if isinstance(value, datetime) and _FIRST_TIME <= value <= _LAST_TIME
        else (_BLANK if value is None else _text_cell(str(value)))
        for value in values
    ]


def _any_cells(values: Sequence[Any]) -> list[bytes]:
    types = set(map(type, values)) - {type(None)}
    if len(types) > 1 and types != {int, float}:
        return [cell for value in values for cell in _any_cells([value])]
    sample = next((value for value in values if value is not None), "")
    if isinstance(sample, str):
        return _text_cells(values)
    return _time_cells(values) if isinstance(sample, datetime) else _number_cells(values)


_ENCODERS: dict[CellType, Callable[[Sequence[Any]], list[bytes]]] = {
    CellType.TEXT: _text_cells,
    CellType.NUMBER: _number_cells,
    CellType.TIME: _time_cells,
    CellType.ANY: _any_cells,
    CellType.INSTANT: _text_cells,
}
