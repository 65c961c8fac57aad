"""Counts what has come against the upstream's own totals."""

import json
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from datadownload import v1
from datadownload_services.kinds.batches import as_text
from datadownload_services.sources.columns import Column, TableMapping
from datadownload_services.sources.http.expressions import Expression
from datadownload_services.sources.http.pages import Page


class Sameness:
    """What shows that two pages have the same row: its key, or in a time series all of it."""

    def __init__(self, key: Sequence[str], table: TableMapping | None) -> None:
        self._key = key
        self.is_known = bool(key or (table and table.table.samples))
        self._times = [
            column
            for column in (table.columns if table else ())
            if column.field.is_time and (column.field.label in key or not key)
        ]

    def of_rows(self, page: Page) -> Sequence[Hashable]:
        if self._key or not page.rows:
            return page.keys(self._key or list(page.columns))
        return list(map(_whole, page.rows))

    def may_be_two(self, page: Page, row: int, unit: v1.Unit) -> bool:
        """In the hour that a clock change repeats, two rows may be written alike."""
        return any(
            _is_repeated(column, page.columns[column.field.label][row], unit)
            for column in self._times
            if column.field.label in page.columns
        )


class Tally:
    """`finds` has the expressions of `total` and `total_pages`, where they are given."""

    def __init__(self, finds: Mapping[str, Expression], sameness: Sameness, unit: v1.Unit) -> None:
        self._finds = finds
        self._sameness = sameness
        self._unit = unit
        self._totals: dict[str, int] = {}
        self._seen: Counter[Hashable] = Counter()
        self._pages = self._repeats = self.items = 0

    def add(self, page: Page, items: Sequence[Any] | None) -> int:
        """Gives how many it counts. `items` are what the upstream counts, if not the rows."""
        count = page.count if items is None else len(items)
        self.items, self._pages = self.items + count, self._pages + bool(count)
        for name, expression in self._finds.items():
            text = as_text(expression.find(page.reply))
            if text.isdecimal() and len(text) < 20:
                # A total that falls means that rows went away, and the rest moved to earlier pages.
                self._totals[name] = max(int(text), self._totals.get(name, 0))
            elif count and name not in self._totals:
                raise expression.lacking("whole number", page.reply)
        if "total" in self._finds and self._sameness.is_known:
            self._count_repeats(page, items)
        return count

    @property
    def is_whole(self) -> bool:
        """Whether the upstream's own count shows that nothing is missing."""
        if not self.items:
            return 0 in self._totals.values()
        # A total of 0 beside rows is one that the upstream did not work out.
        return bool(self._totals) and all(0 < n <= self._got(k) for k, n in self._totals.items())

    def shortfall(self) -> str:
        for name, total in self._totals.items():
            # An upstream without rows may still count one page.
            if self._got(name) < total and (self.items or name == "total" or total > 1):
                unit = "rows" if name == "total" else "pages"
                twice = f", since {self._repeats:,} came on two pages" if self._repeats else ""
                return f"the upstream ended after {self._got(name):,} of {total:,} {unit}{twice}"
        return ""

    def _got(self, name: str) -> int:
        return self.items - self._repeats if name == "total" else self._pages

    def _count_repeats(self, page: Page, items: Sequence[Any] | None) -> None:
        identities = self._sameness.of_rows(page)
        rows_of: dict[Hashable, Sequence[int]] = {it: [row] for row, it in enumerate(identities)}
        if items is not None:
            # An item is a row where `rows` only filters. Any other goes by all that it holds.
            known = dict(zip(map(id, page.rows), identities, strict=False))
            identities = [known.get(id(item)) or _whole(item) for item in items]
        for identity, count in Counter(identities).items():
            before = self._seen[identity]
            self._seen[identity] = max(before, count)
            if before == count == 1:
                rows = rows_of.get(identity, range(page.count))
                self._seen[identity] += any(
                    self._sameness.may_be_two(page, row, self._unit) for row in rows
                )
            self._repeats += before + count - self._seen[identity]


def _whole(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _is_repeated(column: Column, value: Any, unit: v1.Unit) -> bool:
    reader = column.reader(unit)
    if not (moment := reader.moment(value)) or moment.tzinfo:
        return False
    moment = moment.replace(tzinfo=reader.zone)
    return moment.replace(fold=0).timestamp() < moment.replace(fold=1).timestamp()
