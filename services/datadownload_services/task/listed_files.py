"""How the files of one item fare, for a kind that is a list of files. Pure bookkeeping."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from datetime import datetime

from datadownload import v1
from datadownload_services.kinds.identity import source_file
from datadownload_services.runtime import logical_paths
from datadownload_services.task.changes import Changes
from datadownload_services.task.naming import distinct_names
from datadownload_services.task.records import Binding, FileAttempt, Item, Problem
from datadownload_services.task.states import ItemEvent, ItemState

FILES_FAILED = "files_failed"


class ListedFiles:
    """Collects its writes, for the caller to take and commit."""

    def __init__(self, item: Item, attempts: Iterable[FileAttempt] = ()) -> None:
        self._item = item
        self._attempts = {attempt.id: attempt for attempt in attempts}
        self._changed: dict[str, FileAttempt] = {}
        self._bindings: list[Binding] = []
        self._bound = len(self._in_state(ItemState.SUCCESS))

    def take_changes(self) -> Changes:
        changes = Changes(attempts=list(self._changed.values()), bindings=self._bindings)
        self._changed, self._bindings = {}, []
        return changes

    def progress(self) -> Item:
        return replace(self._item, file_count=self._bound)

    def meet(
        self, document: v1.Document, entries: Sequence[v1.Entry], listed: Container[str] = ()
    ) -> list[FileAttempt]:
        """Bind what needs no fetch, and return the attempts of the `listed` files that do."""
        by_id = {
            f"{self._item.id}/{source_file(entry.file.ids)}": entry
            for entry in entries
            if entry.stored or source_file(entry.file.ids) in listed
        }
        self._add({key: entry for key, entry in by_id.items() if key not in self._attempts})
        wanted = []
        for attempt in self._in_state(ItemState.PENDING):
            entry = by_id.get(attempt.id)
            if entry is None:
                self._keep(attempt.after(ItemEvent.FIND_NO_DATA, "no_data"))
            elif entry.final or source_file(entry.file.ids) not in listed:
                self._bind(attempt, document, "reused")
            else:
                wanted.append(attempt)
        return wanted

    def succeed(self, attempt: FileAttempt, document: v1.Document) -> None:
        self._bind(attempt.tried_again(), document, "fetched")

    def fail(
        self, attempt: FileAttempt, problem: Problem, now: datetime, *, for_good: bool
    ) -> None:
        noted = replace(attempt.tried_again(), failure=problem.failure(now))
        self._keep(noted.failed(problem, now) if for_good else noted)

    def give_up(self, problem: Problem, now: datetime) -> Item:
        """The item, if it could not be listed. Files that it has bound stay."""
        for attempt in self._in_state(ItemState.PENDING):
            self._keep(attempt.failed(problem, now))
        return self._failed(self._counted(self._item), problem, now)

    def ending(self, document: v1.Document, now: datetime, *, reused: bool) -> Item:
        """The item, once none of its files is pending."""
        item = self._counted(self._item.describing(document, reused=reused))
        if not (failed := self._in_state(ItemState.FAILED)):
            return item.answered(document)
        first, total = failed[0], len(failed) + self._bound
        assert first.failure
        reason = f"{len(failed)} of {total} files failed; {first.name}: {first.failure.reason}"
        return self._failed(item, Problem(FILES_FAILED, first.failure.stage, reason), now)

    def _failed(self, item: Item, problem: Problem, now: datetime) -> Item:
        return item.failed(problem, now, ItemEvent.FAIL_IN_PART if self._bound else ItemEvent.FAIL)

    def _counted(self, item: Item) -> Item:
        failed = len(self._in_state(ItemState.FAILED))
        return replace(item, file_count=self._bound, failed_file_count=failed)

    def _add(self, entries: dict[str, v1.Entry]) -> None:
        taken = [logical_paths.split(attempt.path)[-1] for attempt in self._attempts.values()]
        names = distinct_names([entry.file for entry in entries.values()], taken)
        for (key, entry), name in zip(entries.items(), names, strict=True):
            self._keep(
                FileAttempt(
                    id=key,
                    item_id=self._item.id,
                    state=ItemState.PENDING,
                    ids=tuple(entry.file.ids),
                    name=entry.file.name,
                    path=f"{self._item.path}/{logical_paths.join(name)}",
                )
            )

    def _bind(self, attempt: FileAttempt, document: v1.Document, outcome: str) -> None:
        self._keep(attempt.after(ItemEvent.GET_DATA, outcome))
        self._bindings.append(Binding.of(self._item, document, attempt))
        self._bound += 1

    def _keep(self, attempt: FileAttempt) -> None:
        self._attempts[attempt.id] = self._changed[attempt.id] = attempt

    def _in_state(self, state: ItemState) -> list[FileAttempt]:
        return [attempt for attempt in self._attempts.values() if attempt.state is state]
