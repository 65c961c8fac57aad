"""What a renderer reads: a query over a kind's tables, with a label for each value."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from datadownload_services.formats.sheet import Batch, CellType, Column, Sheet

Values = Sequence[Any]
# Runs a query whose one parameter is the document's id, in the body's snapshot.
RunQuery = Callable[[str], Iterable[Batch]]


@dataclass(frozen=True)
class Output:
    column: Column
    # SQL expressions, whose result columns `convert` takes as its arguments.
    select: tuple[str, ...]
    convert: Callable[..., Values]
    # Its text is JSON already.
    is_json: bool = False


@dataclass(frozen=True)
class View:
    name: str
    # Everything after FROM.
    source: str
    outputs: tuple[Output, ...]

    def batches(self, run: RunQuery) -> Iterator[Batch]:
        selected = list(dict.fromkeys(sql for output in self.outputs for sql in output.select))
        for batch in run(f"SELECT {', '.join(selected)} FROM {self.source}"):
            by_sql = dict(zip(selected, batch, strict=True))
            yield [out.convert(*(by_sql[sql] for sql in out.select)) for out in self.outputs]

    def sheet(self, run: RunQuery) -> Sheet:
        return Sheet(self.name, [output.column for output in self.outputs], self.batches(run))


def rows_of(table: str) -> str:
    return f"data_download_{table} WHERE document_id = $1 ORDER BY seq"


def text(label: str, column: str, width: int = 14) -> Output:
    return Output(Column(label, CellType.TEXT, width), (column,), _decoded)


def number(label: str, column: str) -> Output:
    return Output(Column(label, CellType.NUMBER, 12), (column,), lambda values: values)


def time(label: str, parsed: str, raw: str = "") -> Output:
    """A time as a wall clock shows it. Where it did not parse, the `raw` column stands in."""
    column = Column(label, CellType.TIME, max(21, len(label) + 2))
    if not raw:
        return Output(column, (parsed,), lambda values: values)
    return Output(column, (parsed, f"CASE WHEN {parsed} IS NULL THEN {raw} END"), _parsed_or_raw)


def in_utc(column: str) -> str:
    return f"({column} AT TIME ZONE 'UTC')"


def instant(label: str, column: str) -> Output:
    """A time as RFC 3339 text."""
    return Output(Column(label, CellType.TEXT, 22), (in_utc(column),), _rfc3339)


def payload(label: str, column: str) -> Output:
    """Parsed log data. Its raw text is used, since jsonb reorders keys and rewrites numbers."""
    return Output(
        Column(label, CellType.TEXT, 80),
        (f"{column}_raw", f"{column} IS NOT NULL"),
        lambda raws, parsed: [
            raw.decode() if ok else None for raw, ok in zip(raws, parsed, strict=True)
        ],
        is_json=True,
    )


def local_time_fields(label: str, column: str) -> tuple[Output, ...]:
    """Every form of a local time, for JSON."""
    return (
        time(f"{label}Local", f"{column}_local"),
        *utc_time_fields(label, column),
    )


def utc_time_fields(label: str, column: str) -> tuple[Output, ...]:
    return instant(f"{label}Utc", f"{column}_utc"), text(f"{label}Raw", f"{column}_raw")


def _decoded(raws: Sequence[bytes | None]) -> Values:
    if raws.count(raws[0]) == len(raws):
        return [None if raws[0] is None else raws[0].decode("utf-8", "surrogatepass")] * len(raws)
    return [None if raw is None else raw.decode("utf-8", "surrogatepass") for raw in raws]


def _parsed_or_raw(moments: Sequence[datetime | None], raws: Sequence[bytes | None]) -> Values:
    if all(moments):
        return moments
    return [moment or raw for moment, raw in zip(moments, _decoded(raws), strict=True)]


def _rfc3339(moments: Sequence[datetime | None]) -> Values:
    return [moment and f"{moment.isoformat()}Z" for moment in moments]
