"""Finds a CSV file's header and separator in its first lines, by the names that are asked for."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from datadownload_services.formats.spreadsheet_cells import bare

# Rows of title or notes that may come before the header.
_MAX_TITLE_ROWS = 50
_MAX_STACKED_ROWS = 6
# Leaves room for empty rows, and for cells of several lines.
HEAD_LINES = 500

_DECLARED = re.compile(r'"?sep=([^"\r\n])', re.IGNORECASE)
_TIME_OR_CODE = re.compile(r"^\d|\d{4}")
_FRACTION = re.compile(r"-?\d+[.,]\d+")
_ROW_NUMBER = re.compile(r"\d{1,5}")


def folded(name: str) -> str:
    return " ".join(bare(name).split()).casefold()


def run_together(name: str) -> str:
    """`Data Code` as `data_code`. Not for an upstream's names, where T_1_1 is not T_11."""
    return re.sub("[ _-]", "", folded(name))


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    folded: list[str]
    line: int
    follows_a_gap: bool

    @property
    def filled_width(self) -> int:
        return max(position for position, cell in enumerate(self.cells, 1) if cell.strip())


@dataclass(frozen=True)
class Header:
    separator: str
    rows: Sequence[list[str]]
    # On which it ends.
    line: int
    # Without blank cells at the end.
    filled_width: int
    # For each name that it has. More than one position makes the name ambiguous.
    positions: dict[str, list[int]]
    # How many of those names are written out.
    matches: int


class HeaderSearch:
    def __init__(
        self,
        head: Sequence[str],
        needed: Sequence[str],
        optional: Sequence[str],
        one_of: Sequence[str],
        fold: Callable[[str], str],
    ) -> None:
        self._head = head
        self._fold = fold
        self._needed = needed
        self._one_of = one_of
        self._names = {name: fold(name) for name in (*needed, *one_of, *optional)}
        self._asked = set(self._names.values())

    def separators(self) -> list[str]:
        declared = _DECLARED.match(self._head[0]) if self._head else None
        return list(dict.fromkeys((declared[1] if declared else "") + ",;\t"))

    def best(self, separators: Sequence[str]) -> Header | None:
        """The one with most names; among equals, that of fewest rows, and then the first."""
        found = (header for separator in separators for header in self._headers(separator))
        return max(found, key=lambda header: (header.matches, -len(header.rows)), default=None)

    def closest(self, separators: Sequence[str]) -> tuple[list[str], list[str]] | None:
        """The row most like a header, and names of which it lacks one. None if there is no row."""
        parsed = [self._rows(separator) for separator in separators]
        if not all(parsed):
            return None
        row = max(
            (row for rows in parsed for row in rows),
            key=lambda row: (len(self._asked.intersection(row.folded)), row.filled_width),
        )
        lacking = [name for name in self._needed if self._names[name] not in row.folded]
        return row.cells, lacking[:1] or list(self._one_of)

    def _rows(self, separator: str) -> list[_Row]:
        reader = csv.reader(self._head, delimiter=separator)
        rows: list[_Row] = []
        gap = False
        try:
            for cells in reader:
                if is_filled := any(map(str.strip, cells)):
                    rows.append(_Row(cells, [*map(self._fold, cells)], reader.line_num, gap))
                gap = not is_filled
                if len(rows) > _MAX_TITLE_ROWS + _MAX_STACKED_ROWS:
                    break
        except csv.Error:
            # A cell beyond the limit is no header, but the file is not empty either.
            rows.append(_Row(["…"], ["…"], reader.line_num, follows_a_gap=True))
        return rows

    def _headers(self, separator: str) -> Iterator[Header]:
        rows = self._rows(separator)
        last_top = _MAX_TITLE_ROWS
        for top in range(len(rows)):
            if top > last_top:
                return
            for end in range(top + 1, min(top + _MAX_STACKED_ROWS, len(rows)) + 1):
                if header := self._header(separator, rows[top:end], rows[end : end + 1]):
                    yield header
                    # To take a header further down would lose the rows above it, unless they
                    # are a summary of one row, set apart.
                    is_summary = any(row.follows_a_gap for row in rows[end + 1 : end + 2])
                    last_top = min(last_top, end + is_summary)

    def _header(self, separator: str, stack: list[_Row], below: list[_Row]) -> Header | None:
        columns = list(zip_longest(*(row.folded for row in stack), fillvalue=""))
        named = [self._asked & {*cells, " ".join(filter(None, cells))} for cells in columns]
        if not any(named):
            return None
        positions = {
            name: found
            for name, form in self._names.items()
            if (found := [position for position, names in enumerate(named) if form in names])
        }
        matches = len(positions)
        if self._needed and not any(columns[0]):
            # Numbered rows, beside a column of another name, are more likely a misnamed column.
            is_numbered = any(_ROW_NUMBER.fullmatch(row.folded[0]) for row in below)
            if not is_numbered or sum(map(any, columns)) == sum(map(bool, named)):
                positions.setdefault(self._needed[0], [0])
        if any(name not in positions for name in self._needed):
            return None
        if self._one_of and positions.keys().isdisjoint(self._one_of):
            return None
        leading = positions[self._needed[0]][0] if self._needed else 0
        if len(stack) > 1 and (max(map(len, named)) > 1 or not self._is_stack(stack, leading)):
            return None
        width = max(row.filled_width for row in stack)
        rows = [row.cells for row in stack]
        return Header(separator, rows, stack[-1].line, width, positions, matches)

    def _is_stack(self, rows: list[_Row], leading: int) -> bool:
        """A title above a header, or data below it, may hold a column's name by chance."""
        if any(row.follows_a_gap or row.filled_width > len(rows[0].cells) for row in rows[1:]):
            return False
        return not any(
            _TIME_OR_CODE.search(cell) if position == leading else _FRACTION.fullmatch(cell)
            for row in rows
            for position, cell in enumerate(row.folded)
            if cell not in self._asked
        )
