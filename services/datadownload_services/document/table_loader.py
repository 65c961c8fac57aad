"""Turns a body's batches into the columns of a PostgreSQL table."""

from collections.abc import Sequence
from datetime import tzinfo
from typing import Any

import orjson

from datadownload import v1
from datadownload_services.kinds.batches import column_values
from datadownload_services.kinds.tables import Table
from datadownload_services.kinds.times import LocalTimeline, utc_times


class TableLoader:
    """Converts one body's batches for one table, in order."""

    def __init__(self, table: Table, zone: tzinfo) -> None:
        self.table = table
        self._next_seq = 0
        self._timelines = {
            field.name: LocalTimeline(zone, distinct=table.samples and field is table.leading)
            for field in table.fields
            if field.type == v1.COLUMN_TYPE_LOCAL_TIME
        }

    def columns(self, part: v1.BodyPart) -> dict[str, Sequence[Any]]:
        first, self._next_seq = self._next_seq, self._next_seq + self.table.rows_in(part)
        columns: dict[str, Sequence[Any]] = {"seq": range(first, self._next_seq)}
        for field, holder in zip(self.table.fields, self.table.holders(part), strict=True):
            name, values = field.name, column_values(holder)
            if name in self._timelines:
                local, instants = self._timelines[name].place(values)
                columns |= {f"{name}_raw": values, f"{name}_local": local, f"{name}_utc": instants}
            elif field.is_time:
                columns |= {f"{name}_raw": values, f"{name}_utc": utc_times(values)}
            elif name in self.table.payloads:
                columns |= {f"{name}_raw": values, name: [_if_json(raw) for raw in values]}
            else:
                columns[name] = values
        return columns


def _if_json(raw: bytes | None) -> bytes | None:
    if not raw:
        return None
    try:
        orjson.loads(raw)
    except orjson.JSONDecodeError:
        return None
    return raw
