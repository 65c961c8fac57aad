"""Keeps a user's planning from running far ahead of the fetching.

A paused task has a job but no `due_at`, so it costs no worker anything until a sweep resumes it.
"""

from collections.abc import Mapping

from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.rpc.paging import MAX_PAGE_SIZE
from datadownload_services.runtime.stores.mongo import Collection, Record, find
from datadownload_services.runtime.work.queue import Queue
from datadownload_services.task.states import remaining_count

_PAUSED = {"state": "running", "job.stage": "plan", "due_at": {"$exists": False}}


def to_resume(paused: Mapping[str, int], room: int) -> list[str]:
    """Of one owner's tasks and their items to fetch, those with the fewest get a page each."""
    chosen = []
    for task_id in sorted(paused, key=paused.__getitem__):
        if room > 0 or not paused[task_id]:
            chosen.append(task_id)
            room -= MAX_PAGE_SIZE
    return chosen


class Pacing:
    def __init__(self, tasks: Collection, most: int, queue: Queue, clock: Clock) -> None:
        self._tasks = tasks
        self._most = most
        self._queue = queue
        self._clock = clock

    async def may_plan(self, task: Record) -> bool:
        """A task with nothing to fetch always may, or it would wait for its owner's other tasks."""
        return not remaining_count(task["counts"]) or await self._room(task["owner_id"]) > 0

    async def resume(self) -> None:
        by_owner: dict[str, dict[str, int]] = {}
        for task in await find(self._tasks, _PAUSED, fields=["owner_id", "counts"], hint="state"):
            by_owner.setdefault(task["owner_id"], {})[task["_id"]] = remaining_count(task["counts"])
        ids = []
        for owner_id, paused in by_owner.items():
            ids += to_resume(paused, await self._room(owner_id))
        if ids:
            due = {"$set": {"due_at": self._clock()}}
            await self._tasks.update_many({"_id": {"$in": ids}, **_PAUSED}, due, hint="_id_")
            await self._queue.wake()

    async def _room(self, owner_id: str) -> int:
        running = {"owner_id": owner_id, "state": "running"}
        tasks = await find(self._tasks, running, fields=["counts"], hint="owner_state")
        return self._most - sum(remaining_count(task["counts"]) for task in tasks)
