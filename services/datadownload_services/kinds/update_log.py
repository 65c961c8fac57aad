"""A site's whole history of firmware upgrades. It has no day, so it never freezes."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from typing import BinaryIO
from zoneinfo import ZoneInfo

import pyarrow as pa

from datadownload import v1
from datadownload_services.formats.arrays import Array, Values, plain
from datadownload_services.formats.plain_text import spell_time
from datadownload_services.kinds import views
from datadownload_services.kinds.column_types import (
    INTEGER,
    TEXT,
    UTC_TIME,
)
from datadownload_services.kinds.flat import FlatColumn, FlatTable
from datadownload_services.kinds.kind import Kind
from datadownload_services.kinds.renderers import Body, Renderer, as_xlsx, write_envelope
from datadownload_services.kinds.tables import Table, fields_of
from datadownload_services.kinds.timeline import on_the_clock
from datadownload_services.kinds.views import Output, View

_TIMES = fields_of(created_at=UTC_TIME, finished_at=UTC_TIME)
_TABLES = (
    Table("update_order", fields_of(order_no=TEXT, status=TEXT) + _TIMES),
    Table(
        "update_device_version",
        fields_of(
            order_no=TEXT, scope=TEXT, device_sn=TEXT, name=TEXT, from_version=TEXT, to_version=TEXT
        ),
        counted=False,
    ),
    Table("ahub_update", fields_of(order_no=TEXT, ahub_sn=TEXT, status=TEXT) + _TIMES),
    Table(
        "ahub_update_detail",
        fields_of(
            order_no=TEXT,
            ahub_sn=TEXT,
            file_order=INTEGER,
            file_name=TEXT,
            version=TEXT,
            status=TEXT,
        ),
        counted=False,
    ),
)


@dataclasses.dataclass(frozen=True)
class _History:
    """Upgrades (`u`) joined to their details (`d`)."""

    name: str
    join: str
    upgrade: tuple[Output, ...]
    details_name: str
    details: tuple[Output, ...]

    @property
    def source(self) -> str:
        return f"{self.join} WHERE document_id = $1 ORDER BY u.seq, d.seq"

    @property
    def timed_upgrade(self) -> tuple[Output, ...]:
        return (
            *self.upgrade,
            *views.utc_time_fields("createdAt", "u.created_at"),
            *views.utc_time_fields("finishedAt", "u.finished_at"),
        )

    @property
    def flat_columns(self) -> tuple[FlatColumn, ...]:
        name = FlatColumn("type", v1.COLUMN_TYPE_TEXT, f"'{self.name}'::bytea")
        return name, *views.flat_columns((*self.timed_upgrade, *self.details))

    def sheet(self, zone: ZoneInfo) -> View:
        times = (
            _time_in(zone, "createdAt", "u.created_at"),
            _time_in(zone, "finishedAt", "u.finished_at"),
        )
        return View(self.name, self.source, (*self.upgrade, *times, *self.details))

    @property
    def numbered(self) -> View:
        positions = views.number("upgrade", "u.seq"), views.number("detail", "d.seq")
        return View(self.name, self.source, (*positions, *self.timed_upgrade, *self.details))

    def json_rows(self, body: Body) -> Iterator[Array]:
        upgrade, view = self.timed_upgrade, self.numbered
        rows = (
            row for batch in view.batches(body.run) for row in zip(*map(plain, batch), strict=True)
        )
        for _, group in groupby(rows, key=lambda row: row[0]):
            joined = list(group)
            details = [row[2 + len(upgrade) :] for row in joined if row[1] is not None]
            nested = {
                "type": self.name,
                **_labelled(upgrade, joined[0][2 : 2 + len(upgrade)]),
                self.details_name: [_labelled(self.details, detail) for detail in details],
            }
            text = json.dumps(nested, ensure_ascii=False, default=spell_time)
            # A lone surrogate comes out as \udXXX, which is its JSON escape.
            yield pa.array([text.encode("utf-8", "backslashreplace")], pa.string())


def _labelled(outputs: tuple[Output, ...], values: Sequence[object]) -> dict[str, object]:
    return {output.column.header: value for output, value in zip(outputs, values, strict=True)}


def _time_in(zone: ZoneInfo, label: str, column: str) -> Output:
    utc = views.time(f"{label} ({zone.key})", views.in_utc(f"{column}_utc"), raw=f"{column}_raw")

    def convert(moments: Values, raws: Values) -> Values:
        return utc.convert(on_the_clock(moments, zone), raws)

    return dataclasses.replace(utc, convert=convert)


_HISTORIES = (
    _History(
        name="SystemUpdate",
        join="""data_download_update_order u
            LEFT JOIN data_download_update_device_version d USING (document_id, order_no)""",
        upgrade=(views.text("orderNo", "u.order_no", 22), views.text("status", "u.status")),
        details_name="versions",
        details=(
            views.text("scope", "d.scope"),
            views.text("deviceSn", "d.device_sn", 24),
            views.text("name", "d.name"),
            views.text("fromVersion", "d.from_version"),
            views.text("toVersion", "d.to_version"),
        ),
    ),
    _History(
        name="aHubUpdate",
        join="""data_download_ahub_update u
            LEFT JOIN data_download_ahub_update_detail d USING (document_id, order_no, ahub_sn)""",
        upgrade=(
            views.text("orderNo", "u.order_no", 22),
            views.text("ahubSn", "u.ahub_sn", 24),
            views.text("status", "u.status"),
        ),
        details_name="files",
        details=(
            views.integer("fileOrder", "d.file_order"),
            views.text("fileName", "d.file_name", 28),
            views.text("version", "d.version"),
            views.text("fileStatus", "d.status"),
        ),
    ),
)


def _flat_table() -> FlatTable:
    """A row for each detail, or for an upgrade that has none. The other type's are null."""
    types = {column.name: column.type for history in _HISTORIES for column in history.flat_columns}
    selects = []
    for position, history in enumerate(_HISTORIES):
        own = {column.name: column.sql for column in history.flat_columns}
        values = ", ".join(f'{own.get(name, "NULL")} AS "{name}"' for name in types)
        selects.append(
            f"""SELECT document_id, {position} AS history, u.seq AS upgrade, d.seq AS detail,
                {values} FROM {history.join}"""
        )
    return FlatTable(
        source=f"({' UNION ALL '.join(selects)}) AS upgrades",
        order="history, upgrade, detail",
        columns=tuple(FlatColumn(name, type_, f'"{name}"') for name, type_ in types.items()),
        utc_time='"createdAtUtc"',
    )


def _write_json(body: Body, out: BinaryIO) -> None:
    write_envelope(out, body, chain.from_iterable(h.json_rows(body) for h in _HISTORIES))


def kind_showing(zone: ZoneInfo) -> Kind:
    """The kind, with its workbook's times in `zone`."""
    workbook = as_xlsx(*(history.sheet(zone) for history in _HISTORIES), version=f"1 {zone.key}")
    return Kind(
        name="update-log",
        description="Every firmware upgrade of the system and its aHubs. It ignores the dates.",
        folder="UpdateLog",
        storage=v1.STORAGE_TYPE_ROWS,
        daily=False,
        tables=_TABLES,
        flat=_flat_table(),
        renderers={
            "xlsx": workbook,
            "json": Renderer(_write_json, [history.numbered for history in _HISTORIES]),
        },
    )
