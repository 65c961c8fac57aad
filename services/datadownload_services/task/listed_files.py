"""How the files of one item fare, for a kind that is a list of files. Pure bookkeeping."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from datetime import datetime

from pymongo import InsertOne, ReplaceOne

from datadownload import v1
from datadownload_services.kinds.identity import source_file
from datadownload_services.runtime import logical_paths
from datadownload_services.runtime.stores.mongo import Record
from datadownload_services.task.changes import Changes
from datadownload_services.task.naming import distinct_names
from datadownload_services.task.states import Problem, summed_up
from datadownload_services.task.store.bindings import binding
from datadownload_services.task.store.items import ended_with

FILES_FAILED = "files_failed"


class ListedFiles:
    """Collects its writes, for the caller to take and commit."""

    def __init__(self, item: Record, attempts: Iterable[Record] = ()) -> None:
        self._item = item
        self._attempts = {attempt["_id"]: attempt for attempt in attempts}
        self._saved = set(self._attempts)
        self._changed: dict[str, Record] = {}
        self._changes = Changes()
        self._bound = sum(attempt["state"] == "success" for attempt in self._attempts.values())

    def take_changes(self) -> Changes:
        changes = self._changes
        for key, attempt in self._changed.items():
            changes.attempts.append(
                ReplaceOne({"_id": key}, attempt) if key in self._saved else InsertOne(attempt)
            )
        self._saved |= self._changed.keys()
        self._changes, self._changed = Changes(), {}
        return changes

    def progress(self) -> Record:
        return {"file_count": self._bound}

    def meet(
        self, document: v1.Document, entries: Sequence[v1.Entry], listed: Container[str] = ()
    ) -> list[Record]:
        """Bind what needs no fetch, and return the attempts of the `listed` files that do."""
        by_id = {
            f"{self._item['_id']}/{source_file(entry.file.ids)}": entry
            for entry in entries
            if entry.stored or source_file(entry.file.ids) in listed
        }
        self._add({key: entry for key, entry in by_id.items() if key not in self._attempts})
        wanted = []
        for attempt in self._in_state("pending"):
            entry = by_id.get(attempt["_id"])
            if entry is None:
                self._update(attempt, {"state": "skipped", "outcome": "no_data"})
            elif entry.final or source_file(entry.file.ids) not in listed:
                self._bind(attempt, document, {"outcome": "reused"})
            else:
                wanted.append(attempt)
        return wanted

    def succeed(self, attempt: Record, document: v1.Document) -> None:
        fields = {"outcome": "fetched", "attempts": attempt.get("attempts", 0) + 1}
        self._bind(attempt, document, fields)

    def fail(self, attempt: Record, problem: Problem, now: datetime, *, for_good: bool) -> None:
        fields = problem.failed(now) if for_good else problem.noted(now)
        self._update(attempt, fields | {"attempts": attempt.get("attempts", 0) + 1})

    def give_up(self, problem: Problem, now: datetime) -> Record:
        """The fields of an item that could not be listed. Files that it has bound stay."""
        for attempt in self._in_state("pending"):
            self._update(attempt, problem.failed(now))
        fields = problem.failed(now) | self._file_counts()
        return fields | {"state": "partial"} if self._bound else fields

    def ending(self, document: v1.Document, now: datetime, *, reused: bool) -> Record:
        """The fields of an item none of whose files is pending."""
        fields = ended_with(document, reused=reused) | self._file_counts()
        states = Counter(attempt["state"] for attempt in self._attempts.values())
        if not states["failed"]:
            return fields if self._bound else fields | {"state": "skipped", "outcome": "no_data"}
        first, total = self._in_state("failed")[0], states["failed"] + self._bound
        reason = (
            f"{states['failed']} of {total} files failed; "
            f"{first['name']}: {first['failure']['reason']}"
        )
        problem = Problem(FILES_FAILED, first["failure"]["stage"], reason)
        return fields | problem.failed(now) | {"state": summed_up(states.keys() - {"skipped"})}

    def _add(self, entries: dict[str, v1.Entry]) -> None:
        taken = [logical_paths.split(attempt["path"])[-1] for attempt in self._attempts.values()]
        names = distinct_names([entry.file for entry in entries.values()], taken)
        for (key, entry), name in zip(entries.items(), names, strict=True):
            self._attempts[key] = self._changed[key] = {
                "_id": key,
                "item_id": self._item["_id"],
                "state": "pending",
                "ids": list(entry.file.ids),
                "name": entry.file.name,
                "path": f"{self._item['path']}/{logical_paths.join(name)}",
            }

    def _bind(self, attempt: Record, document: v1.Document, fields: Record) -> None:
        self._update(attempt, fields | {"state": "success"})
        self._changes.bind(binding(self._item, document, attempt))
        self._bound += 1

    def _update(self, attempt: Record, fields: Record) -> None:
        attempt |= fields
        self._changed[attempt["_id"]] = attempt

    def _in_state(self, state: str) -> list[Record]:
        return [attempt for attempt in self._attempts.values() if attempt["state"] == state]

    def _file_counts(self) -> Record:
        return self.progress() | {"failed_file_count": len(self._in_state("failed"))}
