"""Keeps a user's planning from running far ahead of the fetching.

A paused task has a job but no `due_at`, so it costs no worker anything until a sweep resumes it.
"""

from collections.abc import Mapping

from datadownload_services.runtime.rpc.paging import MAX_PAGE_SIZE
from datadownload_services.runtime.work.queue import Queue
from datadownload_services.task.records import Task
from datadownload_services.task.store.tasks import Tasks


def to_resume(paused: Mapping[str, int], room: int) -> list[str]:
    """Of one owner's tasks and their items to fetch, those with the fewest get a page each."""
    chosen = []
    for task_id in sorted(paused, key=paused.__getitem__):
        if room > 0 or not paused[task_id]:
            chosen.append(task_id)
            room -= MAX_PAGE_SIZE
    return chosen


class Pacing:
    def __init__(self, tasks: Tasks, most: int, queue: Queue) -> None:
        self._tasks = tasks
        self._most = most
        self._queue = queue

    async def may_plan(self, task: Task) -> bool:
        """A task with nothing to fetch always may, or it would wait for its owner's other tasks."""
        return not task.counts.remaining or await self._room(task.owner_id) > 0

    async def resume(self) -> None:
        by_owner: dict[str, dict[str, int]] = {}
        for task in await self._tasks.paused():
            by_owner.setdefault(task.owner_id, {})[task.id] = task.counts.remaining
        ids = []
        for owner_id, paused in by_owner.items():
            ids += to_resume(paused, await self._room(owner_id))
        if ids:
            await self._tasks.resume(ids)
            await self._queue.wake()

    async def _room(self, owner_id: str) -> int:
        running = await self._tasks.running_for(owner_id)
        return self._most - sum(task.counts.remaining for task in running)
