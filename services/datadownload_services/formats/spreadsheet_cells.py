"""Undoes, or notices, what spreadsheets and pasting do to serials and codes."""

import re

# How a spreadsheet is told to keep digits as text.
_AS_TEXT = re.compile(r'="([^"]*)"\s*')
# Zero-width characters come along when text is pasted, and a BOM when files are joined.
INVISIBLE = "\ufeff\u200b\u200e\u200f\u2060"
EXPONENT = r"\d(?:[.,]\d+)?[Ee]\+\d+"
# 5.414E+17, or 2100123.0. A short one, such as 2.0, may be meant.
_AS_A_NUMBER = re.compile(rf"{EXPONENT}|\d{{5,}}\.0+")


def unwrapped(cell: str) -> str:
    """`="0123"` as `0123`."""
    return text[1] if cell.startswith("=") and (text := _AS_TEXT.fullmatch(cell)) else cell


def bare(cell: str) -> str:
    """A serial or a code, without the space and the quotes around it."""
    text = cell.strip().strip(INVISIBLE).strip().replace("\xa0", " ")
    if len(text) > 1 and text[0] + text[-1] in ('""', "“”", "''"):
        text = text[1:-1].replace('""', '"').strip()
    return unwrapped(text).strip()


def problem_with_serial(serial: str) -> str | None:
    if _AS_A_NUMBER.fullmatch(serial):
        advice = "format the column as text, and enter the serials again"
        return f"a spreadsheet has made a number of {serial!r}; {advice}"
    return None
