"""The ways in which a worker's turn with an item ends."""

import structlog

from datadownload import v1
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.settings import TaskSettings
from datadownload_services.runtime.stores.mongo import Record
from datadownload_services.task.changes import Changes
from datadownload_services.task.fetch.results import Results
from datadownload_services.task.fetch.scheduling import Scheduler
from datadownload_services.task.listed_files import ListedFiles
from datadownload_services.task.states import Problem, retry_delay
from datadownload_services.task.store.bindings import binding
from datadownload_services.task.store.items import Items, ended_with

log = structlog.get_logger()


def one_more_attempt(item: Record) -> Record:
    return {"attempts": item.get("attempts", 0) + 1}


class Endings:
    def __init__(
        self,
        items: Items,
        results: Results,
        scheduler: Scheduler,
        settings: TaskSettings,
        clock: Clock,
    ) -> None:
        self._items = items
        self._results = results
        self._scheduler = scheduler
        self._settings = settings
        self._clock = clock

    async def succeed(self, item: Record, document: v1.Document, *, reused: bool) -> None:
        fields, changes = ended_with(document, reused=reused), Changes()
        if not document.empty:
            changes.bind(binding(item, document))
        if not reused:
            fields |= one_more_attempt(item)
        await self._results.finish(item, fields, changes)

    def may_retry(self, item: Record, problem: Problem) -> bool:
        return problem.retryable and item.get("attempts", 0) + 1 < self._settings.max_attempts

    async def attempt_failed(self, item: Record, problem: Problem) -> None:
        log.info("fetch failed", item=item["_id"], outcome=problem.outcome, reason=problem.reason)
        fields = one_more_attempt(item)
        if self.may_retry(item, problem):
            delay = retry_delay(self._settings.retry_delay, fields["attempts"], problem.retry_after)
            fields |= problem.noted(self._clock()) | {"deferrals": 0}
            await self._scheduler.postpone(item, delay, "retry", fields)
        else:
            await self.fail(item | fields, problem)

    async def fail(self, item: Record, problem: Problem) -> None:
        files = ListedFiles(item, await self._items.attempts_of(item))
        fields = files.give_up(problem, self._clock()) | {"attempts": item.get("attempts", 0)}
        await self._results.finish(item, fields, files.take_changes())

    async def defer(self, item: Record, round_id: int, delay: float) -> None:
        """An item keeps to the first round that it awaited, since any later one will do."""
        fields = {
            "await_round": item.get("await_round") or round_id,
            "deferrals": item.get("deferrals", 0) + 1,
        }
        await self._scheduler.postpone(item, delay, "other_fetch", fields)
