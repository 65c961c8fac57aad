"""A streaming XLSX writer. Strings are inline, so memory does not grow with the rows."""

import html
from collections.abc import Iterable, Iterator, Sequence
from string import ascii_uppercase
from typing import BinaryIO

from datadownload_services.formats.arrays import arange, bytes_of
from datadownload_services.formats.sheet import Batch, Column, Sheet, count_rows
from datadownload_services.formats.spelling import joined, usual_texts
from datadownload_services.formats.xlsx_cells import CELLS, STYLES, header_cell
from datadownload_services.formats.xlsx_container import Container
from datadownload_services.formats.xlsx_names import SheetNames

_MOST_ROWS = 1_048_576
_MOST_COLUMNS = 16_384
_WIDEST_COLUMN = 255
# Bounds the XML held in memory, whatever the size of the caller's batches.
_CHUNK_ROWS = 2000

_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_PACKAGE = "http://schemas.openxmlformats.org/package/2006"
_RELATION = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_MEDIA = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_FROZEN_HEADER = (
    '<sheetViews><sheetView workbookViewId="0">'
    '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>'
    '<selection pane="bottomLeft" activeCell="A2" sqref="A2"/></sheetView></sheetViews>'
)


def write_xlsx(out: BinaryIO, sheets: Iterable[Sheet], *, max_rows: int = _MOST_ROWS) -> None:
    """Write a workbook to a seekable file.

    A sheet with more than `max_rows` rows, counting its header, continues on `Name (2)`. Values
    that Excel cannot hold exactly become text: integers of over 15 digits, NaN, the infinities and
    times before March 1900. Text over Excel's limit is cut, and says so.
    """
    if not 2 <= max_rows <= _MOST_ROWS:
        raise ValueError(f"max_rows must be from 2 to {_MOST_ROWS:,}, not {max_rows:,}")
    container = Container(out)
    names = SheetNames()
    titles: list[str] = []
    for name, page in _pages(sheets, max_rows):
        titles.append(names.assign(name))
        container.add_streamed(f"xl/{_sheet_path(len(titles))}", page.head, page.body())
    for path, xml in _workbook_parts(titles):
        container.add(path, (_DECLARATION + xml).encode())
    container.finish()


class _Rows:
    """A sheet's rows, handed out in any amounts whatever the size of its batches."""

    def __init__(self, sheet: Sheet) -> None:
        self._batches = iter(sheet.batches)
        self._columns = len(sheet.columns)
        self._batch: Batch = ()
        self._start = self._end = 0

    def remain(self) -> bool:
        while self._start >= self._end:
            batch = next(self._batches, None)
            if batch is None:
                return False
            self._batch, self._start, self._end = batch, 0, count_rows(batch, self._columns)
        return True

    def take(self, most: int) -> Batch:
        start, self._start = self._start, self._start + most
        return [values[start : self._start] for values in self._batch]


class _Page:
    """One worksheet: the header, and as many of the remaining rows as fit."""

    def __init__(self, columns: Sequence[Column], rows: _Rows, max_rows: int) -> None:
        if len(columns) > _MOST_COLUMNS:
            raise ValueError(f"a sheet holds {_MOST_COLUMNS:,} columns, not {len(columns):,}")
        self._columns = columns
        self._rows = rows
        self._max_rows = max_rows
        self._last_row = 1

    def head(self) -> bytes:
        # Without a dimension, openpyxl parses the whole sheet before it returns the first row.
        corner = f"{_column_letters(len(self._columns) or 1)}{self._last_row}"
        dimension = f'<dimension ref="A1:{corner}"/>'.ljust(len('<dimension ref="A1:XFD1048576"/>'))
        return f'{_DECLARATION}<worksheet xmlns="{_MAIN}">{dimension}'.encode()

    def body(self) -> Iterator[bytes]:
        header = b"".join(header_cell(column.header) for column in self._columns)
        yield (_FROZEN_HEADER + _widths(self._columns)).encode()
        yield b'<sheetData><row r="1">' + header
        while (room := self._max_rows - self._last_row) and self._rows.remain():
            yield self._row_xml(self._rows.take(min(room, _CHUNK_ROWS)))
        yield b"</row></sheetData></worksheet>"

    def _row_xml(self, batch: Batch) -> bytes:
        # Each row closes the one before it. Cells need no reference, since none is left out.
        first, self._last_row = self._last_row + 1, self._last_row + len(batch[0])
        numbers = usual_texts(arange(first, self._last_row + 1))
        return bytes_of(joined('</row><row r="', numbers, '">', *map(CELLS.column, batch)))


def _pages(sheets: Iterable[Sheet], max_rows: int) -> Iterator[tuple[str, _Page]]:
    """Each page must be written before the next is asked for."""
    sheet = None
    for sheet in sheets:
        rows = _Rows(sheet)
        yield sheet.name, _Page(sheet.columns, rows, max_rows)
        while rows.remain():
            yield sheet.name, _Page(sheet.columns, rows, max_rows)
    if sheet is None:
        # Excel refuses a workbook that has no sheet.
        yield from _pages([Sheet("", (), ())], max_rows)


def _widths(columns: Sequence[Column]) -> str:
    widths = "".join(
        f'<col min="{number}" max="{number}" customWidth="1" '
        f'width="{min(max(column.width, 1), _WIDEST_COLUMN)}"/>'
        for number, column in enumerate(columns, 1)
    )
    return f"<cols>{widths}</cols>" if widths else ""


def _column_letters(number: int) -> str:
    rest, last = divmod(number - 1, 26)
    return (_column_letters(rest) if rest else "") + ascii_uppercase[last]


def _sheet_path(number: int) -> str:
    return f"worksheets/sheet{number}.xml"


def _workbook_parts(titles: Sequence[str]) -> Iterator[tuple[str, str]]:
    parts = [("worksheet", _sheet_path(number)) for number in range(1, len(titles) + 1)]
    parts.append(("styles", "styles.xml"))
    sheets = "".join(
        f'<sheet name="{html.escape(title)}" sheetId="{number}" r:id="rId{number}"/>'
        for number, title in enumerate(titles, 1)
    )
    overrides = "".join(
        f'<Override PartName="/xl/{path}" ContentType="{_MEDIA}.{kind}+xml"/>'
        for kind, path in [("sheet.main", "workbook.xml"), *parts]
    )
    yield (
        "[Content_Types].xml",
        f'<Types xmlns="{_PACKAGE}/content-types"><Default Extension="rels" '
        'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f'<Default Extension="xml" ContentType="application/xml"/>{overrides}</Types>',
    )
    yield "_rels/.rels", _relationships([("officeDocument", "xl/workbook.xml")])
    yield (
        "xl/workbook.xml",
        f'<workbook xmlns="{_MAIN}" xmlns:r="{_RELATION}">'
        f"<bookViews><workbookView/></bookViews><sheets>{sheets}</sheets></workbook>",
    )
    yield "xl/_rels/workbook.xml.rels", _relationships(parts)
    yield "xl/styles.xml", f'<styleSheet xmlns="{_MAIN}">{STYLES}</styleSheet>'


def _relationships(targets: Sequence[tuple[str, str]]) -> str:
    links = "".join(
        f'<Relationship Id="rId{number}" Type="{_RELATION}/{kind}" Target="{path}"/>'
        for number, (kind, path) in enumerate(targets, 1)
    )
    return f'<Relationships xmlns="{_PACKAGE}/relationships">{links}</Relationships>'
