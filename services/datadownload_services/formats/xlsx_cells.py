"""The XML of worksheet cells, made a column at a time."""

import math
import re
from datetime import datetime, timedelta
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from datadownload_services.formats import spelling
from datadownload_services.formats.arrays import LOCAL_TIME, UTC_TIME, Array, bytes_of, scalar
from datadownload_services.formats.plain_text import (
    cut_utf16,
    encode_utf8,
    spell_non_finite,
    spell_time,
    utf16_length,
)
from datadownload_services.formats.spelling import Spelling, joined, unless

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
_INTEGER = b'<c s="4"><v>%b</v></c>'
_FLOAT = b"<c><v>%b</v></c>"
_TEXT = b'<c t="inlineStr"><is>%b</is></c>'
_RUN = b'<t xml:space="preserve">%b</t>'
_BLANK = b"<c/>"
# A parser would turn a literal CR into LF.
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}

_LONGEST_TEXT = 32_767  # in UTF-16 units
_SURELY_FITS = _LONGEST_TEXT // 2  # in characters
_INEXACT_FROM = 10**15  # Excel keeps 15 digits
_EPOCH = datetime.fromisoformat("1899-12-30")
_DAY, _TICK = timedelta(days=1), timedelta(microseconds=1)
# Excel believes in 29 February 1900, so readers disagree about every earlier serial number.
_FIRST_TIME = datetime.fromisoformat("1900-03-01")
_LAST_TIME = datetime.fromisoformat("9999-12-31 23:59:59.999")

_NOT_XML_CLASS = "\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff"
_NOT_XML = re.compile(f"[{_NOT_XML_CLASS}]")
# In RE2: the characters above, and whatever may be a false escape.
_MAY_BE_ODD = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]|_x[0-9A-Fa-f]"
# An underscore that would read as the start of an `_xHHHH_` escape, be it closed by the text's own
# underscore or by that of a real escape. LibreOffice accepts fewer than four digits.
_FALSE_ESCAPE = re.compile(f"_(?=x[0-9A-Fa-f]{{1,4}}[_{_NOT_XML_CLASS}])")


def header_cell(text: str) -> bytes:
    return _HEADER % _string_item(text)


def _cell(value: Any) -> bytes:
    if value is None:
        return _BLANK
    if isinstance(value, datetime):
        if value.tzinfo or not _FIRST_TIME <= value <= _LAST_TIME:
            return _text_cell(spell_time(value))
        serial = orjson.dumps((value - _EPOCH) / _DAY)
        return (_FRACTIONAL_TIME if value.microsecond else _TIME) % serial
    if isinstance(value, float):
        is_finite = math.isfinite(value)
        return _FLOAT % orjson.dumps(value) if is_finite else _text_cell(spell_non_finite(value))
    if isinstance(value, bool):
        return _text_cell(str(value).lower())
    if isinstance(value, int) and abs(value) < _INEXACT_FROM:
        return _INTEGER % str(value).encode()
    return _text_cell(str(value))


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
    text = _NOT_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
    for character, escape in _ESCAPES.items():
        text = text.replace(character, escape)
    return _RUN % encode_utf8(text)


def _filled(template: bytes, texts: Array) -> Array:
    before, after = template.decode().split("%b")
    return joined(before, texts, after)


def _text_cells(texts: Array) -> Array:
    data = bytes_of(texts)
    if spelling.has_controls(data) or b"_x" in data or b"\xef\xbf" in data:
        texts = unless(pc.match_substring_regex(texts, _MAY_BE_ODD), texts)
    if len(data) > _SURELY_FITS:
        texts = unless(pc.greater(pc.binary_length(texts), scalar(_SURELY_FITS)), texts)
    return _filled(_TEXT % _RUN, spelling.replaced(texts, data, _ESCAPES))


def _outside(numbers: Array, least: int, most: int) -> Array:
    return pc.or_(pc.less(numbers, scalar(least)), pc.greater(numbers, scalar(most)))


def _integer_cells(numbers: Array) -> Array:
    odd = _outside(numbers, 1 - _INEXACT_FROM, _INEXACT_FROM - 1)
    return _filled(_INTEGER, unless(odd, spelling.usual_texts(numbers)))


def _time_cells(times: Array) -> Array:
    ticks = pc.subtract(times, pa.scalar(_EPOCH, LOCAL_TIME)).view(pa.int64())
    serials = pc.divide(ticks.cast(pa.float64(), safe=False), scalar(_DAY / _TICK))
    # Beyond 2**53, the ticks would be rounded before they are divided.
    odd = _outside(ticks, (_FIRST_TIME - _EPOCH) // _TICK, 2**53)
    texts = unless(odd, spelling.float_texts(serials))
    if (has_fraction := pc.greater(pc.subsecond(times), scalar(0.0))).true_count:
        return pc.if_else(has_fraction, _filled(_FRACTIONAL_TIME, texts), _filled(_TIME, texts))
    return _filled(_TIME, texts)


# Gives one <c> element for each value.
CELLS = Spelling(
    _cell,
    {
        pa.string(): _text_cells,
        pa.int64(): _integer_cells,
        pa.float64(): lambda numbers: _filled(_FLOAT, spelling.float_texts(numbers)),
        LOCAL_TIME: _time_cells,
        UTC_TIME: lambda times: _text_cells(spelling.time_texts(times, "T")),
        **dict.fromkeys(
            (pa.bool_(), pa.date32()), lambda values: _text_cells(spelling.usual_texts(values))
        ),
    },
)
