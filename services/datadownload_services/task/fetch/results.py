"""Commits the results of fetches. Those of one task that come together share a transaction."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from weakref import WeakValueDictionary

from datadownload_services.runtime.batcher import Batcher
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.stores.mongo import Record
from datadownload_services.runtime.work.claims import FINISHED, ClaimLost
from datadownload_services.task.changes import Changes, Committer
from datadownload_services.task.store.tasks import Tasks

_ONLY_WHILE_PENDING = (*FINISHED, "owner_id", "waiting", "await_round", "deferrals")

# With the time at which the item was claimed.
_Result = tuple[Changes, datetime]


class Results:
    """Every call raises ClaimLost if the task no longer runs or the item is someone else's."""

    def __init__(self, committer: Committer, tasks: Tasks, clock: Clock) -> None:
        self._committer = committer
        self._tasks = tasks
        self._clock = clock
        self._batchers = WeakValueDictionary[str, Batcher[_Result, bool]]()
        self._is_running = Batcher(self._are_running)

    async def check_wanted(self, item: Record) -> None:
        if not await self._is_running(item["task_id"]):
            raise ClaimLost

    async def finish(self, item: Record, fields: Record, changes: Changes) -> None:
        changes.change_item(item, fields, unset=_ONLY_WHILE_PENDING)
        changes.counts["run.done"] += 1
        await self._save(item, changes)

    async def advance(self, item: Record, fields: Record, changes: Changes) -> None:
        """Keep what an unfinished item has got so far."""
        if changes.attempts:
            changes.change_item(item, fields, unset=["lost_claims"])
            await self._save(item, changes)

    async def _save(self, item: Record, changes: Changes) -> None:
        task_id = item["task_id"]
        batcher = self._batchers.setdefault(task_id, Batcher(partial(self._commit, task_id)))
        if not await batcher((changes, item["claimed_at"])):
            raise ClaimLost

    async def _commit(self, task_id: str, results: Sequence[_Result]) -> list[bool]:
        together = Changes()
        for changes, _ in results:
            together.include(changes)
        pace = {
            "$min": {"run.began_at": min(claimed_at for _, claimed_at in results)},
            "$max": {"run.last_at": self._clock()},
        }
        try:
            await self._committer.commit({"_id": task_id, "state": "running"}, pace, together)
        except ClaimLost:
            if len(results) == 1:
                return [False]
            return [all(await self._commit(task_id, [result])) for result in results]
        return [True] * len(results)

    async def _are_running(self, task_ids: Sequence[str]) -> list[bool]:
        running = {task["_id"] for task in await self._tasks.running_among(list(set(task_ids)))}
        return [task_id in running for task_id in task_ids]
