"""The rows that CSV files have for one site and day."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import IO, Any

from datadownload import v1
from datadownload_services.formats.csv_reader import CsvReader, Row
from datadownload_services.formats.spreadsheet_cells import bare, problem_with_serial
from datadownload_services.kinds.batches import BATCH_ROWS, BadValue
from datadownload_services.kinds.days import LocalDay
from datadownload_services.kinds.timeline import Times, micros, moment_at, wall_clock
from datadownload_services.kinds.times import is_in_clock_change
from datadownload_services.runtime.settings import bad_setting
from datadownload_services.sources.columns import Column, TableMapping
from datadownload_services.sources.errors import Invalid
from datadownload_services.sources.file_settings import FilesKindSettings
from datadownload_services.sources.files.cells import Cells, headers_of, text_of
from datadownload_services.sources.files.cutting import Cut, TimedRow
from datadownload_services.sources.time_formats import names_a_day

_BATCH_CHARACTERS = 2 * 1024 * 1024
_MOST_UNTIMED = 0.1

Parts = Iterable[v1.BodyPart]


class CsvMapping:
    """With `many_days`, a file holds other days too, and each row's time says which it is of."""

    def __init__(
        self, table: TableMapping, settings: FilesKindSettings, key: str, *, many_days: bool
    ) -> None:
        if many_days and not table.leading.field.is_time:
            problem = "it does not name the day, so the kind needs a column of type time"
            raise bad_setting(f"{key}.path", problem)
        if many_days and not names_a_day(table.leading.time_format):
            problem = f"it does not name the day, so the time_format of {table.leading.origin} must"
            raise bad_setting(f"{key}.path", problem)
        self.table = table
        self.settings = settings
        self.key = key
        self.many_days = many_days
        self.cells = Cells(settings, key)

    def day(self, unit: v1.Unit, *, of_several_files: bool) -> "CsvDay":
        return CsvDay(self, unit, of_several_files)

    def read_header(self, reader: CsvReader) -> list[Column]:
        """The columns that the file has. It has none if it holds nothing."""
        leading, columns = self.table.leading, self.table.columns
        telling = [c for c in columns if c.field.label in self.settings.key and c is not leading]
        needed = [leading, *telling] if leading.field.is_time else telling
        values = [c for c in columns if c not in needed and not c.field.is_time]
        others = [c for c in columns if c not in needed and c not in values]
        names = [name for column in needed for name in headers_of(column)]
        reader.read_header(
            [*names, *filter(None, [self.settings.site_column])],
            [name for column in others for name in headers_of(column)],
            [column.origin for column in sorted(values, key=lambda column: not column.wanted)],
        )
        return [c for c in columns if all(name in reader for name in headers_of(c))]


@dataclass(frozen=True)
class _File:
    path: str
    reader: CsvReader
    columns: Sequence[Column]


class CsvDay:
    """Reads all files first, since the last may decide which day a row at midnight is of."""

    def __init__(self, mapping: CsvMapping, unit: v1.Unit, of_several_files: bool) -> None:
        self._mapping, self._settings, self._unit = mapping, mapping.settings, unit
        self._leading = mapping.table.leading
        self._times = self._leading.reader(unit)
        key, label = self._settings.key, self._leading.field.label
        keyed = (column for column in mapping.table.columns if column.field.label in key)
        self._devices = [column for column in keyed if column is not self._leading]
        self._cut = None
        if mapping.many_days:
            distinct = label in key if key else mapping.table.table.is_series
            self._cut = Cut(LocalDay.of(unit), self._device_of, distinct=distinct)
        # Exports may overlap, so each has to show by itself which pass of an hour it has.
        is_one_series = mapping.table.table.is_series and len(self._settings.key) <= 1
        self._places_times = of_several_files and is_one_series
        self._pieces: list[tuple[_File, list[v1.BodyPart] | TimedRow]] = []

    def _device_of(self, row: Row) -> Hashable:
        return tuple([text_of(column, row) for column in self._devices])

    def read(self, stream: IO[bytes], path: str) -> None:
        mapping, cut = self._mapping, self._cut
        with closing(CsvReader(stream, self._settings, mapping.key, may_grow=True)) as reader:
            file = _File(path, reader, mapping.read_header(reader))
            if cut and not file.columns:
                raise Invalid("it is empty, without even a header", retryable=True)
            rows = self._timed(file)
            batch: list[TimedRow] = []
            size = 0
            for timed in cut.of_the_day(rows) if cut else rows:
                is_held = cut and cut.is_undecided(timed)
                is_full = len(batch) >= BATCH_ROWS or size > _BATCH_CHARACTERS
                # The order within a repeated hour is read from one batch.
                if is_held or (is_full and not (timed.is_repeated or batch[-1].is_repeated)):
                    self._pieces.append((file, list(self._encoded(file, batch))))
                    batch, size = [], 0
                if is_held:
                    self._pieces.append((file, timed))
                else:
                    batch.append(timed)
                    size += sum(map(len, timed.row.cells.values()))
            self._pieces.append((file, list(self._encoded(file, batch))))

    def pieces(self) -> Iterator[tuple[str, Parts]]:
        """Each with the path of its file."""
        if self._cut and (instant := self._cut.only_far_off) is not None:
            raise Invalid(
                f"every time lies far off, such as {wall_clock(instant):%Y-%m-%d}; "
                f"check {self._mapping.key}.time_format"
            )
        cut, is_series = self._cut, self._mapping.table.table.is_series
        own = cut.own_midnight(self._settings.stamps, is_series=is_series) if cut else 0
        for file, piece in self._pieces:
            if not isinstance(piece, TimedRow):
                yield file.path, piece
            elif cut and cut.has(piece, own):
                yield file.path, self._encoded(file, [piece])

    def _timed(self, file: _File) -> Iterator[TimedRow]:
        rows, leading = self._of_site(file), self._leading
        if not leading.field.is_time:
            yield from (TimedRow(row, "", None) for row in rows)
            return
        count, untimed, first_untimed = 0, 0, None
        for row in self._mapping.cells.data_rows(rows, leading, file.columns):
            timed, count = self._with_time(row), count + 1
            if timed.instant is None and not row.is_short:
                untimed, first_untimed = untimed + 1, first_untimed or timed
            yield timed
        # Where many days' times do not parse, nobody can tell which days they are.
        most = max(_MOST_UNTIMED * count, 1) if self._cut else count
        if first_untimed and (untimed > most or untimed == count):
            raise file.reader.problem(
                first_untimed.row,
                f"{leading.origin} is {first_untimed.text[:40]!r}, which does not fit the format; "
                f"set {self._mapping.key}.time_format, which is {leading.time_format!r}",
            )

    def _with_time(self, row: Row) -> TimedRow:
        text = text_of(self._leading, row)
        is_unfinished = row.is_cut_off and not row.unfinished.isdisjoint(headers_of(self._leading))
        if is_unfinished or not (moment := self._times.moment(text)):
            return TimedRow(row, text, None)
        moment = moment.replace(tzinfo=moment.tzinfo or self._times.zone)
        timed = TimedRow(row, text, micros(moment), is_in_clock_change(moment))
        if timed.is_repeated and self._cut and self._cut.splits_the_hour_of(moment):
            timed.second_pass = moment.replace(fold=1)
        return timed

    def _of_site(self, file: _File) -> Iterator[Row]:
        name, site = self._settings.site_column, self._unit.site
        is_padded, pads = self._settings.short_rows == "pad", False
        is_found, lookalike = False, None
        for row in file.reader:
            # Where earlier rows lack cells too, so may a last line that is whole.
            if row.is_short and is_padded and (pads or not row.is_cut_off):
                row, pads = Row(row.cells, row.line, is_short=False), True
            serial = bare(row.cells[name]) if name else site
            # A short row's serial may be missing, cut off, or in another column.
            if serial == site or (row.is_short and _may_be_of(row, name or "", site)):
                is_found = True
                yield row
            elif not lookalike and _resembles(serial, site):
                lookalike = row
        if name and lookalike and not is_found:
            raise file.reader.problem(
                lookalike,
                f"{name} is {lookalike.cells[name]!r}, and no row has {site!r}; if a spreadsheet "
                "has changed the serials, format the column as text and export it again",
            )

    def _encoded(self, file: _File, batch: Sequence[TimedRow]) -> Iterator[v1.BodyPart]:
        rows = [self._values(file, timed.row) for timed in batch]
        columns = {c.field.label: [row[n] for row in rows] for n, c in enumerate(file.columns)}
        label = self._leading.field.label
        for n, timed in enumerate(batch):
            if timed.second_pass and timed.instant is not None:
                zone = timed.second_pass.tzinfo or self._times.zone
                columns[label][n] = moment_at(timed.instant, zone).isoformat()
        repeated = [n for n, timed in enumerate(batch) if timed.is_repeated]
        if self._places_times and 0 < len(repeated) < len(batch):
            moments = [self._times.moment(timed.text) for timed in batch]
            instants = Times.of(moments, self._times.zone).instants(distinct=True).to_pylist()
            for n in (n for n in repeated if instants[n] is not None):
                columns[label][n] = moment_at(instants[n], self._times.zone).isoformat()
        yield from self._mapping.table.parts(columns, len(rows), self._unit)

    def _values(self, file: _File, row: Row) -> list[Any]:
        if row.is_cut_off:
            what = "it lacks cells and a line ending; the file may still be being written"
            raise file.reader.problem(row, what, retryable=True)
        if row.is_short:
            raise file.reader.problem(
                row,
                "it has fewer cells than the header, so its values may be in the wrong columns; "
                "if only empty cells at the end are left out, "
                f'set {self._mapping.key}.short_rows = "pad"',
            )
        try:
            return [self._mapping.cells.value(column, row) for column in file.columns]
        except BadValue as error:
            raise file.reader.problem(row, str(error)) from None


def _may_be_of(row: Row, site_column: str, site: str) -> bool:
    serial = bare(row.cells[site_column])
    is_begun = site_column in row.unfinished and site.startswith(serial)
    return not serial or is_begun or site in map(bare, row.cells.values())


def _resembles(serial: str, site: str) -> bool:
    """As a spreadsheet leaves a serial that it took for a number."""
    if not site.isdecimal():
        return False
    return serial.removesuffix(".0").lstrip("0") == site.lstrip("0") or bool(
        problem_with_serial(serial)
    )
