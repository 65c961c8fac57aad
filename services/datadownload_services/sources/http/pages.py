"""The columns in one reply, from a list of rows or from parallel arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from datadownload_services.kinds.batches import as_text
from datadownload_services.sources.errors import Invalid
from datadownload_services.sources.http.expressions import Expression


@dataclass(frozen=True)
class Page:
    reply: Any
    # By the kind's names, each of `count` values. One that no row has, even as null, is left out.
    columns: dict[str, list[Any]] = field(default_factory=dict)
    count: int = 0
    # As the upstream wrote them. Parallel arrays have none.
    rows: Sequence[Any] = ()
    # There is a null in place of the list, which may mean an error as well as no data.
    is_null: bool = False

    def keys(self, labels: Sequence[str]) -> list[tuple[str, ...]]:
        columns = [self.columns.get(label) or [None] * self.count for label in labels]
        return [tuple(as_text(values[row]) for values in columns) for row in range(self.count)]


class RowList:
    def __init__(self, root: Expression, columns: Mapping[str, Expression]) -> None:
        self.root = root
        self.reshapes = root.reshapes
        # Those that it reads outside the rows.
        self.fields = root.fields
        self._columns = columns

    def read(self, reply: Any) -> Page:
        if (rows := self.root.find_list(reply)) is None:
            return Page(reply, is_null=True)
        if set(map(type, rows)) - {dict, list}:
            raise Invalid(f"{self.root.key} finds something other than objects or arrays")
        columns = {}
        for label, column in self._columns.items():
            values = column.find_in_each(rows)
            if _has_values(values) or any(map(column.is_in, rows)):
                columns[label] = values
        return Page(reply, columns, len(rows), rows)

    def null_refusal(self, reply: Any, advice: str) -> Invalid:
        return self.root.lacking("list", reply, advice)


class ParallelArrays:
    """The `leading` one says how many rows. With `pads`, the others may end early."""

    reshapes = False

    def __init__(
        self, root: Expression, columns: Mapping[str, Expression], leading: str, *, pads: bool
    ) -> None:
        self.root = root
        self.fields = root.fields.union(*(column.fields for column in columns.values()))
        self._columns = columns
        self._leading = columns[leading]
        self._pads = pads

    def read(self, reply: Any) -> Page:
        if (holder := self.root.find_holder(reply)) is None:
            return Page(reply, is_null=True)
        times = self._leading.find_list(holder)
        count = len(self._leading.trace(holder).value) if times else 0
        if not count and self._pads:
            return Page(reply, is_null=times is None)
        arrays = {label: self._array(c, holder, count) for label, c in self._columns.items()}
        columns = {label: values for label, values in arrays.items() if values}
        return Page(reply, columns, count, is_null=times is None)

    def null_refusal(self, reply: Any, advice: str) -> Invalid:
        return self._leading.lacking("list", reply, advice)

    def _array(self, column: Expression, holder: Any, count: int) -> list[Any] | None:
        """None if it is absent."""
        traced = column.trace(holder)
        values = [] if traced.value is None else traced.value
        if not isinstance(values, list):
            raise column.lacking("list", holder)
        if traced.lacks_a_field and not _has_values(values):
            return None
        if not values:
            is_there = traced.met_null or (self._pads and not column.reshapes)
            return [None] * count if is_there else None
        may_end_early = self._pads and not traced.is_pieced
        if len(values) > count or (len(values) < count and not may_end_early):
            raise Invalid(
                f"{column.key} has {len(values):,} values for {count:,} rows, "
                "so it cannot be told which belong together"
            )
        return values + [None] * (count - len(values))


def _has_values(values: Sequence[Any]) -> bool:
    return any(value is not None for value in values)
