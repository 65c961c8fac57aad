"""How a kind's batches become rows of its PostgreSQL tables.

A field is stored in the column of its name, unless the table lists it as a time or a payload:

    local time   NAME_raw, NAME_local, NAME_utc
    UTC time     NAME_raw, NAME_utc
    payload      NAME_raw, and NAME as jsonb
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any

import orjson

from datadownload_services.kinds.batches import column_values, rows_in
from datadownload_services.kinds.times import LocalTimeline, utc_times


@dataclass(frozen=True)
class Table:
    # Of the BodyPart field that carries its batches.
    name: str
    local_times: tuple[str, ...] = ()
    utc_times: tuple[str, ...] = ()
    payloads: tuple[str, ...] = ()
    # Its rows are samples, each at an instant of its own.
    samples: bool = False
    # Its rows are the document's rows, rather than details about them.
    counted: bool = True

    @property
    def sql_name(self) -> str:
        return f"data_download_{self.name}"


class TableLoader:
    """Converts one body's batches for one table, in order."""

    def __init__(self, table: Table, zone: tzinfo) -> None:
        self.table = table
        self._next_seq = 0
        self._timelines = {
            name: LocalTimeline(zone, distinct=table.samples) for name in table.local_times
        }

    def columns(self, batch: Any) -> dict[str, Sequence[Any]]:
        first, self._next_seq = self._next_seq, self._next_seq + rows_in(batch)
        columns: dict[str, Sequence[Any]] = {"seq": range(first, self._next_seq)}
        for field in batch.DESCRIPTOR.fields:
            name, values = field.name, column_values(getattr(batch, field.name))
            if name in self._timelines:
                local, instants = self._timelines[name].place(values)
                columns |= {f"{name}_raw": values, f"{name}_local": local, f"{name}_utc": instants}
            elif name in self.table.utc_times:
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
