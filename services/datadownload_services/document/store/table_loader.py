"""Turns a body's batches into the columns of a PostgreSQL table."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import orjson

from datadownload import v1
from datadownload_services.kinds.batches import column_values
from datadownload_services.kinds.tables import Table
from datadownload_services.kinds.timeline import with_offset
from datadownload_services.trust.rows import Judged


class TableLoader:
    """Converts one body's batches for one table, in order, leaving out the rows not kept."""

    def __init__(self, table: Table, judged: Judged) -> None:
        self.table = table
        self._judged = judged
        self._seen = self._next_seq = 0

    def columns(self, part: v1.BodyPart) -> dict[str, Sequence[Any]]:
        count = self.table.rows_in(part)
        rows, self._seen = slice(self._seen, self._seen + count), self._seen + count
        columns: dict[str, Sequence[Any]] = {}
        for field, holder in zip(self.table.fields, self.table.holders(part), strict=True):
            name, values = field.name, column_values(holder)
            if field.is_time:
                placed = self._judged.times[field.label]
                instants = placed.utc[rows].to_pylist()
                columns[f"{name}_raw"] = list(map(with_offset, values, instants))
                columns[f"{name}_utc"] = instants
                if field.type == v1.COLUMN_TYPE_LOCAL_TIME:
                    columns[f"{name}_local"] = placed.local[rows].to_pylist()
            elif name in self.table.payloads:
                columns |= {f"{name}_raw": values, name: [_if_json(raw) for raw in values]}
            else:
                columns[name] = values
        if self._judged.kept is not None:
            kept = self._judged.kept[rows].to_pylist()
            columns = {name: list(compress(values, kept)) for name, values in columns.items()}
            count = sum(kept)
        first, self._next_seq = self._next_seq, self._next_seq + count
        return columns | {"seq": range(first, self._next_seq)}


def _if_json(raw: bytes | None) -> bytes | None:
    if not raw:
        return None
    try:
        orjson.loads(raw)
    except orjson.JSONDecodeError:
        return None
    return raw
