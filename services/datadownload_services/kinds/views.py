"""What a renderer reads: a query over a kind's tables, with a label for each value."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from datadownload import v1
from datadownload_services.formats.arrays import UTC_TIME, Array, Values, decoded, plain
from datadownload_services.formats.sheet import Batch, Column, Sheet
from datadownload_services.kinds.flat import FlatColumn, FlatTable

# Runs a query whose one parameter is the document's id, in the body's snapshot.
RunQuery = Callable[[str], Iterable[Batch]]


@dataclass(frozen=True)
class Output:
    column: Column
    # SQL expressions, whose result columns `convert` takes as its arguments.
    select: tuple[str, ...]
    convert: Callable[..., Values] = lambda values: values
    # Its text is meant to be JSON.
    is_json: bool = False
    # Its place in the kind's flat table, if it is one stored value of one type.
    flat: FlatColumn | None = None


@dataclass(frozen=True)
class View:
    name: str
    # Everything after FROM.
    source: str
    outputs: tuple[Output, ...]

    @cached_property
    def selected(self) -> list[str]:
        return list(dict.fromkeys(sql for output in self.outputs for sql in output.select))

    @cached_property
    def query(self) -> str:
        return f"SELECT {', '.join(self.selected)} FROM {self.source}"

    def batches(self, run: RunQuery) -> Iterator[Batch]:
        for batch in run(self.query):
            by_sql = dict(zip(self.selected, batch, strict=True))
            yield [out.convert(*(by_sql[sql] for sql in out.select)) for out in self.outputs]

    def sheet(self, run: RunQuery) -> Sheet:
        return Sheet(self.name, [output.column for output in self.outputs], self.batches(run))


def rows_of(table: str) -> str:
    return f"data_download_{table} WHERE document_id = $1 ORDER BY seq"


def flat_columns(outputs: Iterable[Output]) -> tuple[FlatColumn, ...]:
    return tuple(output.flat for output in outputs if output.flat)


def flat_table(table: str, view: View, local_time: str) -> FlatTable:
    """What a JSON view shows of `table`, whose rows happened at the field `local_time`."""
    return FlatTable(
        source=f"data_download_{table}",
        columns=flat_columns(view.outputs),
        local_time=f"{local_time}_local",
        utc_time=f"{local_time}_utc",
    )


def text(label: str, column: str, width: int = 14) -> Output:
    flat = FlatColumn(label, v1.COLUMN_TYPE_TEXT, column)
    return Output(Column(label, width), (column,), decoded, flat=flat)


def number(label: str, column: str) -> Output:
    flat = FlatColumn(label, v1.COLUMN_TYPE_NUMBER, column)
    return Output(Column(label, 12), (column,), flat=flat)


def integer(label: str, column: str) -> Output:
    return replace(number(label, column), flat=FlatColumn(label, v1.COLUMN_TYPE_INTEGER, column))


def time(label: str, parsed: str, raw: str = "") -> Output:
    """A time as a wall clock shows it. Where it did not parse, the `raw` column stands in."""
    column = Column(label, max(21, len(label) + 2))
    if not raw:
        return Output(column, (parsed,))
    return Output(column, (parsed, f"CASE WHEN {parsed} IS NULL THEN {raw} END"), _parsed_or_raw)


def in_utc(column: str) -> str:
    return f"({column} AT TIME ZONE 'UTC')"


def instant(label: str, column: str) -> Output:
    flat = FlatColumn(label, v1.COLUMN_TYPE_UTC_TIME, column)
    return Output(
        Column(label, 22), (in_utc(column),), lambda times: times.view(UTC_TIME), flat=flat
    )


def payload(label: str, column: str) -> Output:
    return Output(Column(label, 80), (column,), decoded, is_json=True)


def local_time_fields(label: str, column: str) -> tuple[Output, ...]:
    """Every form of a local time, for JSON."""
    local = FlatColumn(f"{label}Local", v1.COLUMN_TYPE_LOCAL_TIME, f"{column}_local")
    return replace(time(local.name, local.sql), flat=local), *utc_time_fields(label, column)


def utc_time_fields(label: str, column: str) -> tuple[Output, ...]:
    return instant(f"{label}Utc", f"{column}_utc"), text(f"{label}Raw", f"{column}_raw")


def _parsed_or_raw(times: Array, raws: Array) -> Values:
    if raws.null_count == len(raws):
        return times
    return [time or raw for time, raw in zip(plain(times), plain(decoded(raws)), strict=True)]
