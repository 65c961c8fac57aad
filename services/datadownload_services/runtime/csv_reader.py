"""Reads a CSV file by its header, however a spreadsheet has saved it."""

import csv
import io
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import IO

from datadownload_services.runtime.settings import CsvSettings

# Rows of title or notes that may come before the header.
_MAX_TITLE_ROWS = 50

csv.field_size_limit(16 * 1024 * 1024)


class BadCsv(Exception):
    def __init__(self, problem: str, *, retryable: bool = False) -> None:
        super().__init__(problem)
        self.retryable = retryable


def _folded(header: str) -> str:
    return " ".join(header.split()).casefold()


class CsvReader:
    """`key` is the table of settings that a message points to, if they are in one.

    With `may_grow`, a last line that looks half written is a failure worth another try.
    """

    def __init__(
        self, file: IO[bytes], settings: CsvSettings, key: str = "", *, may_grow: bool = False
    ) -> None:
        self._settings = settings
        self._prefix = f"{key}." if key else ""
        self._may_grow = may_grow
        self._line = ""
        encoding = "utf-8-sig" if settings.encoding == "utf-8" else settings.encoding
        self._text = io.TextIOWrapper(file, encoding, newline="")
        self._reader = csv.reader(self._lines(), delimiter=settings.separator, strict=True)
        self._rows = self._filled_rows()
        self._header: list[str] = []
        self._positions: dict[str, int] = {}

    def close(self) -> None:
        self._text.close()

    def read_header(self, needed: Collection[str], optional: Collection[str] = ()) -> bool:
        """False if the file holds nothing."""
        wanted, seen = set(map(_folded, needed)), []
        for row in islice(self._rows, _MAX_TITLE_ROWS + 1):
            names = [_folded(cell) for cell in row]
            if wanted <= set(names):
                self._header = row
                for name in (name for name in (*needed, *optional) if _folded(name) in names):
                    if names.count(_folded(name)) > 1:
                        raise self.problem(f"the header has {name!r} twice")
                    self._positions[name] = names.index(_folded(name))
                return True
            seen.append(row)
        if seen:
            raise self._no_header(needed, seen)
        return False

    def __contains__(self, header: str) -> bool:
        return header in self._positions

    def __iter__(self) -> Iterator[dict[str, str]]:
        """The cells of each row under the headers that were asked for."""
        width = len(self._header)
        # Some spreadsheets leave out the empty cells at the end of any line.
        omits_cells = False
        for row in self._rows:
            if len(row) < width and not omits_cells:
                if self._may_grow and not self._line.endswith(("\n", "\r")):
                    what = "it lacks cells and a line ending; the file may still be being written"
                    raise self.problem(what, retryable=True)
                omits_cells = True
            if len(row) > width and any(map(str.strip, row[width:])):
                raise self.problem(
                    f"it has {len(row)} cells, and the header {width}; "
                    f"check {self._prefix}separator, "
                    "and put quotes around a value that holds it, such as a decimal comma"
                )
            # Files that were joined repeat their header.
            if row != self._header:
                row += [""] * (width - len(row))
                yield {name: row[position] for name, position in self._positions.items()}

    def problem(self, what: str, *, retryable: bool = False) -> BadCsv:
        return BadCsv(f"line {self._reader.line_num}: {what}", retryable=retryable)

    def _lines(self) -> Iterator[str]:
        for line in self._text:
            self._line = line
            yield line

    def _filled_rows(self) -> Iterator[list[str]]:
        try:
            yield from (row for row in self._reader if any(map(str.strip, row)))
        except UnicodeError:
            encoding = self._settings.encoding
            raise BadCsv(f"it is not {encoding} text; set {self._prefix}encoding") from None
        except csv.Error as error:
            raise self.problem(f"{error}; check its quotes, and {self._prefix}separator") from None

    def _no_header(self, needed: Collection[str], rows: Sequence[list[str]]) -> BadCsv:
        def lacking(row: list[str]) -> list[str]:
            return [name for name in needed if _folded(name) not in map(_folded, row)]

        closest = min(rows, key=lambda row: len(lacking(row)))
        shown = ", ".join(map(repr, closest))[:120]
        advice = "check the names of the columns"
        if len(lacking(closest)) == len(needed) or not "".join(closest).isascii():
            advice = f"check {self._prefix}separator and encoding, and the names of the columns"
        return BadCsv(f"it has no column {lacking(closest)[0]!r}, but {shown}; {advice}")
