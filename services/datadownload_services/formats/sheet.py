"""A table as the writers take it: typed columns, and rows in column-major batches."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any


class CellType(Enum):
    """What a column holds. Any cell may also be None."""

    TEXT = auto()
    """Any str, control characters and lone surrogates included."""
    NUMBER = auto()
    """An int or a float, finite or not."""
    TIME = auto()
    """A naive datetime, or the raw str of a time that did not parse."""
    ANY = auto()
    """Any of those, cell by cell."""
    INSTANT = auto()
    """A time in UTC as RFC 3339 text, with six decimals or none."""


@dataclass(frozen=True)
class Column:
    header: str
    type: CellType
    width: int
    """In characters."""


Batch = Sequence[Sequence[Any]]
"""One sequence for each column, all of one length: up to about 2,000 rows."""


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
