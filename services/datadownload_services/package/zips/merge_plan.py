"""Which documents go into each merged table, and in what order."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from datadownload import v1
from datadownload_services.kinds.kind import Kind
from datadownload_services.kinds.registry import Kinds

# Documents, each with the id of its task.
Page = list[tuple[str, v1.TaskDocument]]


@dataclass(frozen=True)
class PlannedTable:
    kind: Kind
    sub_type: str
    # Of its file, without the format.
    name: str
    document_count: int
    # Takes a page size, and gives the documents by site and date. The iterator blocks.
    pages: Callable[[int], Iterator[Page]]


class MergePlan:
    """Its calls block, so they belong in a thread."""

    def __init__(self, kinds: Kinds) -> None:
        self._kinds = kinds
        # A database without a name is a temporary file with a small cache. It sorts and
        # deduplicates any number of documents, which no task lists in a table's order.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute(
            """
            CREATE TABLE document (
                kind, version, sub_type, site, date, device, task_id, message,
                PRIMARY KEY (kind, version, sub_type, site, date, device)
            ) WITHOUT ROWID
            """
        )

    def take(self, task_id: str, files: Iterable[v1.TaskDocument]) -> list[v1.TaskDocument]:
        """Keep those that have rows, and return the others."""
        rows, others = [], []
        for file in files:
            if (kind := self._kinds.of(file)).flat:
                key = (
                    kind.name,
                    kind.content_version,
                    file.sub_type,
                    file.site,
                    file.date,
                    file.device,
                )
                rows.append((*key, task_id, file.SerializeToString()))
            else:
                others.append(file)
        # Two tasks hold different documents for one day if its zone or source changed in between.
        # Both would count the day twice, so the later task's stands. Ids rise with time.
        self._database.executemany(
            """
            INSERT INTO document VALUES (?, ?, ?, ?, ?, ?, ?, ?)
            ON CONFLICT (kind, version, sub_type, site, date, device)
            DO UPDATE SET task_id = excluded.task_id, message = excluded.message
                WHERE excluded.task_id > task_id
            """,
            rows,
        )
        return others

    def tables(self) -> list[PlannedTable]:
        """A declared kind whose columns changed between two tasks has a table for each version."""
        query = "SELECT kind, version, sub_type, count(*) FROM document GROUP BY 1, 2, 3"
        groups = sorted(self._database.execute(query))
        tables = []
        for name, version, sub_type, count in groups:
            kind = self._kinds.of(v1.Unit(kind=name, content_version=version))
            has_others = any(other[0] == name and other[1] != version for other in groups)
            stem = "_".join(filter(None, (kind.folder, sub_type, version if has_others else "")))
            pages = partial(self._pages, (name, version, sub_type))
            tables.append(PlannedTable(kind, sub_type, stem, count, pages))
        return tables

    def close(self) -> None:
        self._database.close()

    def _pages(self, table: tuple[str, str, str], size: int) -> Iterator[Page]:
        cursor = self._database.execute(
            """
            SELECT task_id, message FROM document WHERE kind = ? AND version = ? AND sub_type = ?
            ORDER BY site, date, device
            """,
            table,
        )
        while rows := cursor.fetchmany(size):
            yield [(task_id, v1.TaskDocument.FromString(message)) for task_id, message in rows]
