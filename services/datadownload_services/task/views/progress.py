"""A task as users see it: its counts, the time left and, while it waits, why."""

import asyncio
from collections.abc import Sequence
from datetime import datetime, timedelta

from datadownload import v1
from datadownload_services.runtime.clock import Clock, timestamp
from datadownload_services.runtime.enums import ShortNames
from datadownload_services.task.records import Task, Wait
from datadownload_services.task.states import ACTIVE
from datadownload_services.task.store.item_claims import ItemClaims
from datadownload_services.task.views.messages import task_message

_WAIT_REASONS = ShortNames(v1.WaitReason, v1.WAIT_REASON_UNSPECIFIED)
_MESSAGES = {
    Wait.QUEUED: "Waiting for a free worker.",
    Wait.OTHER_FETCH: "Another task is fetching the same data.",
    Wait.RETRY: "A request failed, and will be tried again.",
    Wait.DEVICE_UPLOAD: "A device is still uploading to the upstream.",
}
# A task that got a result this recently is between two items rather than waiting.
_RECENT = timedelta(seconds=1)


class Progress:
    def __init__(self, item_claims: ItemClaims, clock: Clock) -> None:
        self._item_claims = item_claims
        self._clock = clock

    async def of_all(self, tasks: Sequence[Task]) -> list[v1.Task]:
        return await asyncio.gather(*map(self.of, tasks))

    async def of(self, task: Task) -> v1.Task:
        message = task_message(task)
        if task.state in ACTIVE and (waiting := await self._waiting(task)):
            message.waiting.CopyFrom(waiting)
        return message

    async def _waiting(self, task: Task) -> v1.Waiting | None:
        now = self._clock()
        if task.run and now - task.run.last_at < _RECENT:
            return None
        if task.due_at:
            if task.due_at <= now:
                return _waiting(Wait.QUEUED)
            return None if task.claim else _waiting(Wait.RETRY, task.due_at)
        if waits := await self._item_claims.waits_in_flight(task.id):
            return _waiting(Wait.DEVICE_UPLOAD) if set(waits) == {Wait.DEVICE_UPLOAD} else None
        if (item := await self._item_claims.next_due(task.id)) is None:
            return None
        if item.due_at and item.due_at > now and item.waiting in (Wait.RETRY, Wait.OTHER_FETCH):
            return _waiting(item.waiting, item.due_at)
        return _waiting(Wait.QUEUED)


def _waiting(reason: Wait, until: datetime | None = None) -> v1.Waiting:
    return v1.Waiting(
        reason=_WAIT_REASONS.value(reason), message=_MESSAGES[reason], until_time=timestamp(until)
    )
