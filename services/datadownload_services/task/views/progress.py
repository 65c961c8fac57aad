"""A task as users see it: its counts, the time left and, while it waits, why."""

import asyncio
from collections.abc import Sequence
from datetime import datetime, timedelta

from datadownload import v1
from datadownload_services.runtime.clock import Clock, timestamp
from datadownload_services.runtime.enums import ShortNames
from datadownload_services.runtime.stores.mongo import EXISTS, Collection, Record, find
from datadownload_services.runtime.work.claims import Claims
from datadownload_services.task.plan.jobs import Job
from datadownload_services.task.states import ACTIVE, TASK_STATES, done_count, refresh_of, time_left

_WAIT_REASONS = ShortNames(v1.WaitReason, v1.WAIT_REASON_UNSPECIFIED)
_MESSAGES = {
    "queued": "Waiting for a free worker.",
    "other_fetch": "Another task is fetching the same data.",
    "retry": "A request failed, and will be tried again.",
    "device_upload": "A device is still uploading to the upstream.",
}
# A task that got a result this recently is between two items rather than waiting.
_RECENT = timedelta(seconds=1)


def task_message(task: Record) -> v1.Task:
    counts = task["counts"]
    failures = sorted((-count, outcome) for outcome, count in task.get("failures", {}).items())
    message = v1.Task(
        id=task["_id"],
        state=TASK_STATES.value(task["state"]),
        owner_id=task["owner_id"],
        owner=task["owner"],
        description=task["description"],
        site_count=task["site_count"],
        first_sites=task["first_sites"],
        start_date=task["start_date"],
        end_date=task["end_date"],
        up_to_today=task["up_to_today"],
        refresh=refresh_of(task) == v1.REFRESH_ALL,
        selections=[v1.Selection(**selection) for selection in task["selections"]],
        total_count=counts["total"],
        done_count=done_count(counts),
        success_count=counts.get("success", 0),
        partial_count=counts.get("partial", 0),
        failed_count=counts.get("failed", 0),
        skipped_count=counts.get("skipped", 0),
        reused_count=counts.get("reused", 0),
        file_count=counts.get("files", 0),
        failures=[v1.FailureCount(outcome=name, count=-count) for count, name in failures if count],
        error=task.get("error", ""),
        planning="job" in task and Job(**task["job"]).is_planning,
        simulated=task["simulated"],
        create_time=timestamp(task["created_at"]),
        finish_time=timestamp(task.get("finished_at")),
        estimate=task.get("estimate"),
    )
    # A huge task is still being planned for most of its life, so its size is extrapolated.
    share = task.get("planned_share") if message.planning else 1
    if task["state"] == "running" and share and (run := task.get("run")):
        remaining = round(message.total_count / share) - message.done_count
        if left := time_left(remaining, run.get("done", 0), run["last_at"] - run["began_at"]):
            message.time_left.FromTimedelta(left)
    return message


class Progress:
    def __init__(self, items: Collection, item_claims: Claims, clock: Clock) -> None:
        self._items = items
        self._item_claims = item_claims
        self._clock = clock

    async def of_all(self, tasks: Sequence[Record]) -> list[v1.Task]:
        return await asyncio.gather(*map(self.of, tasks))

    async def of(self, task: Record) -> v1.Task:
        message = task_message(task)
        if task["state"] in ACTIVE and (waiting := await self._waiting(task)):
            message.waiting.CopyFrom(waiting)
        return message

    async def _waiting(self, task: Record) -> v1.Waiting | None:
        now = self._clock()
        if "run" in task and now - task["run"]["last_at"] < _RECENT:
            return None
        if "due_at" in task:
            if task["due_at"] <= now:
                return _waiting("queued")
            return None if "claim" in task else _waiting("retry", task["due_at"])
        of_task = {"task_id": task["_id"]}
        in_flight = await find(
            self._items, of_task | self._item_claims.live(), fields=["waiting"], hint="claimed"
        )
        if in_flight:
            uploading = all(item.get("waiting") == "device_upload" for item in in_flight)
            return _waiting("device_upload") if uploading else None
        for item in await find(self._items, of_task | {"due_at": EXISTS}, sort="due_at", limit=1):
            if item["due_at"] > now and item.get("waiting") in ("retry", "other_fetch"):
                return _waiting(item["waiting"], item["due_at"])
            return _waiting("queued")
        return None


def _waiting(reason: str, until: datetime | None = None) -> v1.Waiting:
    return v1.Waiting(
        reason=_WAIT_REASONS.value(reason), message=_MESSAGES[reason], until_time=timestamp(until)
    )
