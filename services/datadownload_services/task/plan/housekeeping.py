"""The stages after a retry, a lost plan, a cancel and a delete. Each may touch many records."""

from dataclasses import replace

from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.work.records import WORKER_LOST
from datadownload_services.task.changes import Changes
from datadownload_services.task.plan.jobs import Step
from datadownload_services.task.records import (
    CHUNK_SIZE,
    Job,
    Problem,
    SiteChunk,
    Stage,
    Task,
    key_of,
)
from datadownload_services.task.request.sites import STAGE
from datadownload_services.task.states import ItemEvent, TaskEvent
from datadownload_services.task.store.item_claims import ItemClaims
from datadownload_services.task.store.items import Items
from datadownload_services.task.store.tasks import Tasks

_CANCEL_POLL = 0.1
_LOST = Problem("worker_lost", STAGE, WORKER_LOST)


class Housekeeping:
    def __init__(self, tasks: Tasks, items: Items, item_claims: ItemClaims, clock: Clock) -> None:
        self._tasks = tasks
        self._items = items
        self._item_claims = item_claims
        self._clock = clock

    async def reset(self, task: Task, job: Job) -> Step:
        """Make failures pending again. Invalid sites go into new chunks, to be validated."""
        if not job.cursor:
            job = replace(job, first_chunk=task.chunk_count)
        failures = await self._items.to_retry(task.id, job.cursor, CHUNK_SIZE)
        if not failures:
            validate = Job(Stage.VALIDATE, job.first_chunk, job.first_chunk)
            return Step(task, validate if task.chunk_count > job.first_chunk else None)

        changes, now = Changes(), self._clock()
        for item in failures:
            again = replace(
                item.after(ItemEvent.RETRY),
                attempts=0,
                manual_attempts=item.manual_attempts + 1,
                reused=False,
                failed_file_count=0,
            )
            if item.kind:
                again = replace(again, owner_id=task.owner_id, due_at=now)
            changes.items.append((item, again))
        changes.retried_lists = [item for item in failures if item.failed_file_count]
        if serials := tuple(item.unit.site for item in failures if not item.kind):
            chunk = SiteChunk(id=SiteChunk.id_of(task.id, task.chunk_count), unchecked=serials)
            changes.chunks.append((None, chunk))
            task = replace(task, chunk_count=task.chunk_count + 1)
        return Step(task, replace(job, cursor=key_of(failures[-1].id)), changes)

    async def abandon(self, task: Task, job: Job) -> Step:
        """Fail the sites that a retry made pending, now that nothing will validate them."""
        sites, now = await self._items.unvalidated(task.id, CHUNK_SIZE), self._clock()
        changes = Changes(items=[(item, item.failed(_LOST, now)) for item in sites])
        return Step(task, job if sites else None, changes)

    async def cancel(self, task: Task, job: Job) -> Step:
        if await self._item_claims.waits_in_flight(task.id):
            return Step(task, job, pause=_CANCEL_POLL)
        return Step(task, Job(Stage.UNQUEUE), ending=TaskEvent.COME_TO_REST)

    async def unqueue(self, task: Task, job: Job) -> Step:
        return Step(task, job if await self._item_claims.unqueue_some(task.id) else None)

    async def delete(self, task: Task, job: Job) -> Step | None:
        return Step(task, job) if await self._tasks.remove_some(task) else None
