"""Parquet, a bounded row group at a time."""

from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from datadownload_services.formats.arrays import Array, Values
from datadownload_services.formats.plain_text import encode_utf8
from datadownload_services.formats.sheet import Batch

# In memory, before compression. A group ends with the batch that takes it past this.
ROW_GROUP_BYTES = 16 * 1024 * 1024


class ParquetWriter:
    """Call it on one thread: Arrow keeps a heap for each, which holds on to what was freed."""

    def __init__(self, out: BinaryIO, schema: pa.Schema) -> None:
        self._schema = schema
        self._writer = pq.ParquetWriter(out, self._schema, compression="zstd")
        self._group: list[pa.RecordBatch] = []
        self._group_bytes = 0

    def write(self, batch: Batch) -> None:
        arrays = [_array(*column) for column in zip(batch, self._schema.types, strict=True)]
        self._group.append(pa.RecordBatch.from_arrays(arrays, schema=self._schema))
        self._group_bytes += self._group[-1].nbytes
        if self._group_bytes >= ROW_GROUP_BYTES:
            self._end_group()

    def close(self) -> None:
        with self._writer:
            self._end_group()

    def _end_group(self) -> None:
        batches, self._group, self._group_bytes = self._group, [], 0
        if batches:
            self._writer.write_table(pa.Table.from_batches(batches))


def _array(values: Values, type_: pa.DataType) -> Array:
    if isinstance(values, pa.Array):
        return values
    is_text = type_ == pa.string()
    return pa.array([text and encode_utf8(text) for text in values] if is_text else values, type_)
