"""Gathers, batch by batch, those columns of a table that the rules look at."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import UTC, tzinfo

import pyarrow as pa
import pyarrow.compute as pc

from datadownload import v1
from datadownload_services.formats.arrays import Array, scalar
from datadownload_services.kinds.tables import Field, Table
from datadownload_services.kinds.timeline import Times

_SHOWN_BYTES = 40
_NO_TEXT = scalar(b"")


class Columns:
    """Of a log it keeps only the times and the key, so that a large one takes little memory."""

    def __init__(self, table: Table, zone: tzinfo, key: Collection[str] = ()) -> None:
        self.table = table
        self.count = 0
        # By label: cells that hold a value.
        self.filled = Counter[str]()
        # Those that no batch has had.
        self.absent = {field.label for field in table.fields}
        # By label: the first time that does not parse.
        self.odd_times: dict[str, str] = {}
        self.zones = {
            f.label: zone if f.type == v1.COLUMN_TYPE_LOCAL_TIME else UTC for f in table.fields
        }
        self._times: dict[str, list[Times]] = {f.label: [] for f in table.fields if f.is_time}
        self._kept: dict[str, list[Array]] = {
            field.label: [] for field in table.fields if table.is_series or field.label in key
        }

    def add(self, batch: Sequence[Array], absent: Collection[str] = ()) -> None:
        """Column by column, as they travel: text and times as bytes."""
        self.count += len(batch[0])
        self.absent.intersection_update(absent)
        for field, values in zip(self.table.fields, batch, strict=True):
            if field.type == v1.COLUMN_TYPE_NUMBER and (is_nan := pc.is_nan(values)).true_count:
                # So that two rows that both hold NaN are equal.
                values = pc.if_else(is_nan, pa.scalar(None, values.type), values)
            self.filled[field.label] += len(values) - values.null_count
            if field.is_text:
                self.filled[field.label] -= pc.equal(values, _NO_TEXT).true_count
            if field.label in self._kept:
                self._kept[field.label].append(values)
            if field.is_time:
                times = Times.read(values, self.zones[field.label])
                self._times[field.label].append(times)
                if times.local.null_count and not self.odd_times.get(field.label):
                    unparsed = values.filter(times.local.is_null()).to_pylist()
                    odd = next(filter(None, unparsed), b"")[:_SHOWN_BYTES]
                    self.odd_times[field.label] = odd.decode(errors="replace")

    def keeps(self, field: Field) -> bool:
        """Otherwise it only counts whether each cell holds something."""
        return field.is_time or field.label in self._kept

    def times(self) -> dict[str, Times]:
        return {label: Times.joined(batches) for label, batches in self._times.items()}

    def values(self, label: str) -> Array:
        return pa.chunked_array(self._kept[label])
