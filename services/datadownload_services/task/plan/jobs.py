"""Work on a task as a whole. It goes in short steps, each committed with how far it has got."""

import dataclasses
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

import structlog

from datadownload.errors import InvalidArgument
from datadownload_services.runtime.stores.mongo import Record
from datadownload_services.runtime.work.claims import (
    FINISHED,
    WORKER_LOST,
    Claims,
    held,
    is_exhausted,
)
from datadownload_services.runtime.work.queue import Queue
from datadownload_services.task.changes import Changes, Committer

# After this long a job goes to the back of the queue, so that a huge task holds no place for long.
_SLICE = 2.0


@dataclass(frozen=True)
class Job:
    """A task's `job` field. Creating runs validate and plan; a retry runs reset before those."""

    stage: str
    # The chunks of sites that this run covers begin here, and end with the task's last.
    first_chunk: int = 0
    chunk: int = 0
    cursor: str = ""
    attempts: int = 0

    @property
    def is_planning(self) -> bool:
        return self.stage in ("reset", "validate", "plan")

    def due(self, now: datetime) -> Record:
        """The fields that start this job."""
        return {"job": dataclasses.asdict(self), "due_at": now}


@dataclass(frozen=True)
class Step:
    # None when the job has ended.
    next: Job | None
    changes: Changes = field(default_factory=Changes)
    # To set on the task.
    fields: Record = field(default_factory=dict)
    # The worker leaves, and the job is due again after this long.
    pause: float = 0
    # The worker leaves, and the job is not due until Pacing resumes it.
    waits_for_room: bool = False
    # A final state for the task, whatever its items' states.
    end_as: str = ""


# Gives None if the task is gone.
Stage = Callable[[Record, Job], Awaitable[Step | None]]


class Jobs:
    def __init__(
        self,
        stages: Mapping[str, Stage],
        committer: Committer,
        claims: Claims,
        queue: Queue,
        fetch_queue: Queue,
    ) -> None:
        self._stages = stages
        self._committer = committer
        self._claims = claims
        self._queue = queue
        self._fetch_queue = fetch_queue

    async def run(self, task: Record) -> None:
        structlog.contextvars.bind_contextvars(task_id=task["_id"], request_id=task["request_id"])
        await self._run_slice(task)
        # For this job, or for one that was kept out of the worker's last place.
        await self._queue.wake()

    async def _run_slice(self, task: Record) -> None:
        if is_exhausted(task) and Job(**task["job"]).is_planning:
            error = f"planning failed: {WORKER_LOST}"
            task = await self._commit(task, Step(Job("abandon"), fields={"error": error}))
        until, pause = time.monotonic() + _SLICE, 0.0
        while not pause and time.monotonic() < until:
            job = Job(**task["job"])
            try:
                step = await self._stages[job.stage](task, job)
            except InvalidArgument as refusal:
                # The operator has withdrawn one of its kinds.
                step = Step(Job("abandon"), fields={"error": f"planning failed: {refusal}"})
            if step is None:
                return
            task, pause = await self._commit(task, step), step.pause
            if step.next is None or step.waits_for_room:
                return
        await self._claims.release(task, pause)

    async def _commit(self, task: Record, step: Step) -> Record:
        fields = {"state": "running"} if task["state"] == "pending" else {}
        if step.next:
            job = dataclasses.asdict(step.next)
            unset = FINISHED if step.waits_for_room else {"lost_claims": ""}
            update = {"$set": fields | step.fields | {"job": job}, "$unset": unset}
        else:
            update = {"$set": fields | step.fields, "$unset": {"job": "", **FINISHED}}
        task = await self._committer.commit(held(task), update, step.changes, step.end_as)
        if step.changes.items and task["state"] == "running":
            await self._fetch_queue.wake()
        return task
