"""The rows that a CSV file has for one site and day."""

import re
from collections.abc import Iterator
from contextlib import closing
from datetime import date, datetime
from typing import IO, Any

from datadownload import v1
from datadownload_services.kinds.batches import BATCH_ROWS, BadValue, as_flag
from datadownload_services.kinds.days import tzinfo_of
from datadownload_services.runtime.csv_reader import BadCsv, CsvReader, Row
from datadownload_services.runtime.settings import bad_setting
from datadownload_services.sources.columns import Column, TableMapping
from datadownload_services.sources.files.settings import FilesKindSettings
from datadownload_services.sources.source import Invalid

# Joins the headers of a date and a time that stand in two columns.
_AND = " + "
_BATCH_CHARACTERS = 2 * 1024 * 1024


class CsvMapping:
    """With `many_days`, a file holds other days too, and each row's time says which it is of."""

    def __init__(
        self, table: TableMapping, settings: FilesKindSettings, key: str, *, many_days: bool
    ) -> None:
        if many_days and not table.leading.field.is_time:
            problem = "it does not name the day, so the kind needs a column of type time"
            raise bad_setting(f"{key}.path", problem)
        if many_days and not table.leading.names_a_day:
            problem = f"it does not name the day, so the time_format of {table.leading.origin} must"
            raise bad_setting(f"{key}.path", problem)
        self._table = table
        self._settings = settings
        self._key = key
        self._many_days = many_days
        self._nulls = {"", *(word.casefold() for word in settings.nulls)}
        mark, groups = re.escape(settings.decimal), re.escape(settings.thousands)
        whole = rf"(?:[0-9]+|[0-9]{{1,3}}(?:{groups}[0-9]{{3}})+)"
        self._whole = re.compile(rf"([-+]?{whole})(?:{mark}0*)?")
        self._number = re.compile(
            rf"[-+]?(?:(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:e[-+]?[0-9]+)?|inf(?:inity)?)",
            re.IGNORECASE,
        )

    def parts(self, file: IO[bytes], unit: v1.Unit) -> Iterator[v1.BodyPart]:
        with closing(CsvReader(file, self._settings, self._key, may_grow=True)) as rows:
            yield from self._parts(rows, unit)

    def _parts(self, rows: CsvReader, unit: v1.Unit) -> Iterator[v1.BodyPart]:
        columns = self._table.columns
        needed = [name for column in columns if column.wanted for name in _headers(column)]
        needed += filter(None, [self._settings.site_column])
        if not rows.read_header(needed, [column.origin for column in columns if not column.wanted]):
            if self._many_days:
                raise Invalid("it is empty, without even a header", retryable=True)
            return
        columns = [column for column in columns if column.wanted or column.origin in rows]
        batch: list[list[Any]] = []
        size = 0
        for row in self._of_unit(rows, unit):
            batch.append([self._value(column, row, rows) for column in columns])
            size += sum(map(len, row.cells.values()))
            if len(batch) == BATCH_ROWS or size > _BATCH_CHARACTERS:
                yield from self._encoded(columns, batch, unit)
                batch, size = [], 0
        yield from self._encoded(columns, batch, unit)

    def _encoded(
        self, columns: list[Column], batch: list[list[Any]], unit: v1.Unit
    ) -> Iterator[v1.BodyPart]:
        by_label = {c.field.label: [row[n] for row in batch] for n, c in enumerate(columns)}
        return self._table.parts(by_label, len(batch), unit)

    def _of_unit(self, rows: CsvReader, unit: v1.Unit) -> Iterator[Row]:
        site_column, leading = self._settings.site_column, self._table.leading
        of_site = (
            row
            for row in _finished(rows)
            if not site_column or row.cells[site_column].strip() == unit.site
        )
        if not leading.field.is_time:
            yield from of_site
            return
        day, zone = date.fromisoformat(unit.date), tzinfo_of(unit.zone.name)
        doubt: BadCsv | None = None
        has_the_day = False
        for number, row in enumerate(of_site):
            text = _cell(leading, row)
            if self._many_days and not number and not text.strip():
                # A logger puts the units under the header.
                continue
            moment = leading.moment(text, unit)
            its_day = moment and (moment.astimezone(zone) if moment.tzinfo else moment).date()
            if self._many_days and moment is None:
                raise self._bad_time(row, None, rows)
            if its_day == day or not self._many_days:
                # A day's own file keeps a row with an odd time, unless they all are odd.
                has_the_day |= bool(its_day and abs((its_day - day).days) <= 1)
                doubt = doubt or self._bad_time(row, moment, rows)
                yield row
        if doubt and not has_the_day:
            raise doubt

    def _bad_time(self, row: Row, moment: datetime | None, rows: CsvReader) -> BadCsv:
        column = self._table.leading
        text = _cell(column, row)
        wrong = f"reads as {moment.date()}, another day" if moment else "does not fit the format"
        return rows.problem(
            row,
            f"{column.origin} is {text[:40]!r}, which {wrong}; "
            f"set {self._key}.time_format, which is {column.time_format!r}",
        )

    def _value(self, column: Column, row: Row, rows: CsvReader) -> object:
        text = _cell(column, row)
        field, word = column.field, text.strip()
        if field.type == v1.COLUMN_TYPE_TEXT:
            return text or None
        if word.casefold() in self._nulls:
            return None
        if field.is_time:
            return word
        if field.type == v1.COLUMN_TYPE_BOOLEAN:
            try:
                return as_flag(word, column.origin)
            except BadValue as error:
                raise rows.problem(row, str(error)) from None
        # Spreadsheets group digits with spaces that do not break, and may use a true minus.
        word = word.translate({0xA0: " ", 0x202F: " ", 0x2212: "-"})
        if field.type == v1.COLUMN_TYPE_INTEGER:
            if whole := self._whole.fullmatch(word):
                return whole[1].replace(self._settings.thousands, "")
        elif self._number.fullmatch(word):
            return float(word.replace(self._settings.thousands, "").replace(",", "."))
        expected = "a number" if field.type == v1.COLUMN_TYPE_NUMBER else "a whole number"
        raise rows.problem(
            row,
            f"{column.origin} is {text[:40]!r}, which is not {expected} with the decimal mark "
            f"{self._settings.decimal!r}; set {self._key}.decimal, .thousands or .nulls",
        )


def _finished(rows: CsvReader) -> Iterator[Row]:
    # Some spreadsheets leave out the empty cells at the end of any line.
    omits_cells = False
    for row in rows:
        if row.is_cut_off and not omits_cells:
            what = "it lacks cells and a line ending; the file may still be being written"
            raise rows.problem(row, what, retryable=True)
        omits_cells |= row.is_short
        yield row


def _headers(column: Column) -> list[str]:
    return column.origin.split(_AND) if column.field.is_time else [column.origin]


def _cell(column: Column, row: Row) -> str:
    if not column.field.is_time:
        return row.cells[column.origin]
    return " ".join(row.cells[header].strip() for header in _headers(column))
