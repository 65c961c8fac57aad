"""A table as the writers take it: named columns, and rows in batches."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from datadownload_services.formats.arrays import Values


@dataclass(frozen=True)
class Column:
    header: str
    width: int
    """In characters."""


Batch = Sequence[Values]
"""The values of each column, all of one length: up to about 2,000 rows.

A value is text, a number, a truth value, a date, a time that is naive or in UTC, or None. Text may
hold control characters and lone surrogates, and a number need not be finite.
"""


@dataclass(frozen=True)
class Sheet:
    name: str
    columns: Sequence[Column]
    batches: Iterable[Batch]


def count_rows(batch: Batch, columns: int) -> int:
    """The batch's length in rows. A ragged batch is refused, since it would lose values."""
    lengths = [len(values) for values in batch]
    if len(lengths) != columns or len(set(lengths)) > 1:
        raise ValueError(f"a batch needs {columns} columns of one length, but has {lengths}")
    return max(lengths, default=0)
