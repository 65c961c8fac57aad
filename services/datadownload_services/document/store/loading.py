"""Copies the rows of many bodies into their kinds' tables."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import asyncpg
import pyarrow as pa
from pgpq import ArrowToPostgresBinaryEncoder

from datadownload.errors import DataLoss, InvalidArgument
from datadownload_services.formats.arrays import LOCAL_TIME, Array, arange, concat_batches, scalar
from datadownload_services.kinds.batches import unpack
from datadownload_services.kinds.kind import Kind
from datadownload_services.kinds.tables import Table
from datadownload_services.kinds.timeline import with_offsets
from datadownload_services.runtime.objects.spool import Spool
from datadownload_services.runtime.stores.postgres import Connection, copy_into
from datadownload_services.runtime.threads import from_thread_if
from datadownload_services.trust.body import JudgedBody
from datadownload_services.trust.rows import Judged

_COPY_BYTES = 2 * 1024 * 1024


@dataclass(frozen=True)
class Load:
    kind: Kind
    document_id: str
    body: Spool
    judged: JudgedBody


async def load(connection: Connection, loads: Sequence[Load]) -> None:
    """Small bodies share a COPY, and a large one takes several."""
    waiting, sizes = defaultdict[Table, list[pa.RecordBatch]](list), Counter[Table]()
    is_large, count = any(each.body.is_large for each in loads), 0
    async for table, batch in from_thread_if(is_large, _batches(loads)):
        waiting[table].append(batch)
        sizes[table] += batch.get_total_buffer_size()
        if sizes[table] >= _COPY_BYTES:
            del sizes[table]
            count += await _copy(connection, table, waiting.pop(table))
    for table, batches in waiting.items():
        count += await _copy(connection, table, batches)
    if count != (expected := sum(each.judged.row_count for each in loads)):
        raise DataLoss(f"stored {count} rows of {expected}")


def _batches(loads: Sequence[Load]) -> Iterator[tuple[Table, pa.RecordBatch]]:
    for each in loads:
        tables = {table.name: table for table in each.kind.tables}
        converters: dict[str, _Rows] = {}
        for rows in (part.rows for part in each.body.messages()):
            table = tables[rows.table]
            converter = converters.setdefault(table.name, _Rows(table, each))
            yield table, converter.stored(unpack(rows, table.schema))


async def _copy(connection: Connection, table: Table, batches: list[pa.RecordBatch]) -> int:
    """Returns how many of the documents' own rows it has stored."""
    batch = concat_batches(batches)
    encoder = ArrowToPostgresBinaryEncoder(batch.schema)
    data = b"".join((encoder.write_header(), encoder.write_batch(batch), encoder.finish()))
    try:
        copied = await copy_into(connection, table.sql_name, batch.schema.names, data)
    except (asyncpg.IntegrityConstraintViolationError, asyncpg.ProgramLimitExceededError):
        problem = f"a row of {table.name.replace('_', ' ')} has a missing, repeated or huge key"
        raise InvalidArgument(problem, reason="BAD_BODY") from None
    return copied if table.counted else 0


class _Rows:
    """Converts one body's batches for one table, in order, leaving out the rows not kept."""

    def __init__(self, table: Table, of: Load) -> None:
        self.table = table
        self._judged: Judged = of.judged.tables[table.name]
        self._id = scalar(bytes.fromhex(of.document_id))
        self._seen = self._next_seq = 0

    def stored(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """COPY's binary format is the same for a uuid as for bytes, and for both types of time."""
        rows, self._seen = slice(self._seen, self._seen + len(batch)), self._seen + len(batch)
        columns: dict[str, Array] = {}
        for field, values in zip(self.table.fields, batch.columns, strict=True):
            if not field.is_time:
                columns[field.name] = values
                continue
            placed, (raw, *local, utc) = self._judged.times[field.label], field.stored
            columns[raw] = with_offsets(values, instants := placed.utc[rows])
            columns[utc] = instants.view(LOCAL_TIME)
            columns |= {name: placed.local[rows].view(LOCAL_TIME) for name in local}
        count = len(batch)
        if self._judged.kept is not None:
            kept = self._judged.kept[rows]
            columns, count = {n: each.filter(kept) for n, each in columns.items()}, kept.true_count
        first, self._next_seq = self._next_seq, self._next_seq + count
        columns["seq"] = arange(first, self._next_seq).cast(pa.int32())
        columns["document_id"] = pa.repeat(self._id, count)
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
