"""Excel's rules for the names of sheets."""

import re

from datadownload_services.formats.plain_text import cut_utf16

_LONGEST = 31  # in UTF-16 units
_ILLEGAL = re.compile("[][:*?/\\\\\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_EDGE_APOSTROPHE = re.compile("^'|'$")
# Excel would decode `_xHHHH_`, perhaps to an illegal character, and openpyxl would not.
_FALSE_ESCAPE = re.compile("_(?=x[0-9A-Fa-f]{1,4}_)")


class SheetNames:
    """Makes the names of one workbook legal and unique: `Log`, `Log (2)`."""

    def __init__(self) -> None:
        self._taken = {_key("History")}  # Excel reserves it

    def assign(self, wanted: str) -> str:
        stem = _ILLEGAL.sub("_", wanted).strip() or "Sheet"
        name, number = _fit(stem, ""), 1
        while _key(name) in self._taken:
            number += 1
            name = _fit(stem, f" ({number})")
        self._taken.add(_key(name))
        return name


def _fit(stem: str, ending: str) -> str:
    name = cut_utf16(stem, _LONGEST - len(ending)) + ending
    return _FALSE_ESCAPE.sub("-", _EDGE_APOSTROPHE.sub("_", name))


def _key(name: str) -> str:
    return name.upper().casefold()
