"""`source check`: one unit of each kind, fetched, shown and thrown away."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, nullcontext
from dataclasses import dataclass, field
from typing import Any

from datadownload import v1
from datadownload.cli.text import counted
from datadownload.errors import InvalidArgument
from datadownload.selections import select
from datadownload_services.kinds.batches import column_values
from datadownload_services.kinds.days import LocalDay, parse_date
from datadownload_services.kinds.kind import Kind
from datadownload_services.kinds.tables import Table
from datadownload_services.kinds.times import LocalTimeline
from datadownload_services.sources.columns import Column
from datadownload_services.sources.kind_list import kind_message
from datadownload_services.sources.registry import AnySource, Sources
from datadownload_services.sources.sharing import Alone
from datadownload_services.sources.site_file import SiteFile
from datadownload_services.sources.source import Parts, Site, SourceError

SHOWN_ROWS = 5


@dataclass
class Finding:
    subject: str
    summary: str = ""
    # A header, and then the first rows.
    rows: list[Sequence[Any]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def fail(self, error: SourceError) -> None:
        self.summary = "failed"
        self.problems.append(str(error))
        self.notes += filter(None, [error.detail])


async def check(
    sources: Sources, serial: str, date: str, choices: Sequence[str]
) -> AsyncGenerator[Finding, None]:
    """`choices` are written as for `get --kind`. None means every kind."""
    parse_date(date, "DATE")
    if (sites := sources.of_sites) is None:
        raise InvalidArgument("there is no source to check; terminals send their data themselves")
    offered = [kind_message(k, sources.of(k)) for k in sources.offered if not k.of_terminals]
    selections = select(choices or [kind.name for kind in offered], offered)
    async with sources.opened(lambda source: Alone(source.settings.max_requests_per_second)):
        finding = Finding(f"Site {serial}, from {sites.identity.name}")
        site = await _look_up(sites, serial, finding)
        yield finding
        for selection in selections if site else ():
            assert site
            kind = sources.offered.get(selection.kind)
            unit = v1.Unit(kind=kind.name, site=serial, zone=site.zone, date=date * kind.daily)
            yield await _check_kind(sources.of(kind), kind, unit, site, selection)


async def _look_up(sites: AnySource | SiteFile, serial: str, finding: Finding) -> Site | None:
    try:
        site = await sites.site(serial)
    except SourceError as error:
        finding.fail(error)
        return None
    if site and site.zone:
        finding.summary = f"zone {site.zone.name}, {counted(len(site.devices), 'device')}"
        return site
    finding.summary = "failed"
    finding.problems.append(
        "it has neither a zone nor an offset; check the mapping of sites"
        if site
        else "there is no such site"
    )
    return None


async def _check_kind(
    source: AnySource, kind: Kind, unit: v1.Unit, site: Site, selection: v1.Selection
) -> Finding:
    sample = source.sample_sub_types.get(kind.name, "")
    unit.sub_type = next(filter(None, [*selection.sub_types, sample, *kind.sub_types]), "")
    name = f"{kind.name}:{unit.sub_type}".removesuffix(":")
    finding = Finding(f"{name}, from {source.identity.name}")
    if kind.sub_type_name and not unit.sub_type:
        finding.summary = f"not checked; name a {kind.sub_type_name}, as in --kind {kind.name}:X"
        return finding
    if kind.per_device:
        types = selection.dev_types or source.dev_types
        if not (device := next((d for d in site.devices if d.dev_type in types), None)):
            finding.summary = "not checked; the site has no device of a type that it serves"
            return finding
        unit.device, unit.dev_type = device.serial, device.dev_type
    try:
        if kind.storage == v1.STORAGE_TYPE_ROWS:
            await _check_rows(source, kind, unit, finding)
        else:
            await _check_files(source, kind, unit, finding)
    except SourceError as error:
        finding.fail(error)
    finding.summary = finding.summary or "no data on this day"
    if not finding.rows and (place := source.locate(kind, unit)):
        finding.notes.append(f"from {place}")
    return finding


async def _check_files(source: AnySource, kind: Kind, unit: v1.Unit, finding: Finding) -> None:
    listed, finding.summary = await _drained(source.fetch(kind, unit, nullcontext))
    if listed:
        _, first = await _drained(source.fetch_listed(kind, unit, listed[0], nullcontext))
        finding.summary = f"{counted(len(listed), 'file')}; the first is {first}"


async def _drained(body: Parts) -> tuple[list[v1.ListedFile], str]:
    """The files that it lists, and the file that it is."""
    listed: list[v1.ListedFile] = []
    name, size = "", 0
    async with aclosing(body) as parts:
        async for part in parts:
            listed += part.listing.files
            name, size = name or part.file.name, size + len(part.chunk)
    return listed, name and f"{name}, {counted(size, 'byte')}"


async def _check_rows(source: AnySource, kind: Kind, unit: v1.Unit, finding: Finding) -> None:
    mapped = source.tables.get(kind.name, ())
    tallies = [(m.table, _Tally(column, unit)) for m in mapped for column in m.columns]
    count = 0
    async with aclosing(source.fetch(kind, unit, nullcontext)) as parts:
        async for part in parts:
            [table] = [table for table in kind.tables if table.part == part.WhichOneof("part")]
            columns = dict(zip(table.fields, map(column_values, table.holders(part)), strict=True))
            for tally in (tally for its_table, tally in tallies if its_table is table):
                tally.add(columns[tally.column.field], leads=tally.column.field is table.leading)
            if table.counted and not finding.rows:
                finding.rows = _first_rows(table, list(columns.values()))
            count += kind.count_rows(part)
    finding.summary = counted(count, "row") if count else ""
    for _, tally in tallies:
        finding.problems += tally.problems()
        if tally.rows and not tally.filled and tally.column.wanted:
            finding.notes.append(f"{tally.column.key} finds nothing in any row")


def _first_rows(table: Table, columns: Sequence[Sequence[Any]]) -> list[Sequence[Any]]:
    shown = [
        [field.label, *(_readable(value, field.type) for value in values[:SHOWN_ROWS])]
        for field, values in zip(table.fields, columns, strict=True)
        if any(value is not None for value in values)
    ]
    return list(zip(*shown, strict=True))


def _readable(value: object, column_type: int) -> object:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return bool(value) if value is not None and column_type == v1.COLUMN_TYPE_BOOLEAN else value


class _Tally:
    """What one column's values say about its mapping."""

    def __init__(self, column: Column, unit: v1.Unit) -> None:
        self.column = column
        self.rows = self.filled = 0
        self._day = LocalDay.of(unit) if unit.date else None
        self._timeline = LocalTimeline(self._day.zone) if self._day else None
        self._unparsed: list[bytes] = []
        self._leads = self._has_a_time = self._has_the_day = False

    def add(self, values: Sequence[Any], *, leads: bool) -> None:
        given = [value for value in values if value not in (None, b"")]
        self.rows, self.filled = self.rows + len(values), self.filled + len(given)
        self._leads = leads
        if self.column.field.is_time and self._day and self._timeline:
            for raw, moment in zip(given, self._timeline.place(given)[1], strict=True):
                if moment is None and not self._unparsed:
                    self._unparsed.append(raw)
                self._has_a_time |= moment is not None
                self._has_the_day |= bool(moment and self._day.start <= moment < self._day.end)

    def problems(self) -> Iterator[str]:
        column = self.column
        if self._unparsed and not self._has_a_time:
            text = self._unparsed[0].decode(errors="replace")[:40]
            yield f"{column.key} gives {text!r}, which is not in time_format {column.time_format!r}"
        elif self._leads and self._has_a_time and not self._has_the_day:
            yield f"{column.key} gives no time within the day; check time_format and time_zone"
        elif self._leads and column.field.is_time and not self.filled:
            yield f"{column.key} finds no time"
