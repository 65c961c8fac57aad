"""What users do to a task: create, describe, cancel, retry, delete."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

from datadownload import v1
from datadownload.errors import FailedPrecondition, NotFound
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.ids import new_id
from datadownload_services.runtime.rpc.etags import require_unchanged
from datadownload_services.runtime.rpc.peers import request_id
from datadownload_services.runtime.stores.mongo import Mongo, Session
from datadownload_services.runtime.threads import in_thread_if
from datadownload_services.runtime.work.outbox import Outbox
from datadownload_services.runtime.work.queue import Queue
from datadownload_services.runtime.work.records import RequestKey
from datadownload_services.runtime.work.signals import Signals
from datadownload_services.task.fleet.catalogue import SiteCatalogue
from datadownload_services.task.owners import Owners
from datadownload_services.task.records import (
    CHUNK_SIZE,
    SMALL_TASK,
    Counts,
    Job,
    Selection,
    Stage,
    Task,
)
from datadownload_services.task.request.admission import Admission
from datadownload_services.task.request.estimates import Estimates
from datadownload_services.task.request.orders import Order, Orders, check_description
from datadownload_services.task.request.serials import read_serials, with_groups
from datadownload_services.task.states import TaskEvent, TaskState
from datadownload_services.task.store.commits import topic
from datadownload_services.task.store.tasks import Tasks

_SHOWN_SITES = 5
# Sites of up to this many characters are read in less time than a round trip takes.
_SHORT_LIST = 2000
# As the audit log names them.
_SERVER = v1.User(name="(owner disabled)", admin=True)
_RETENTION = v1.User(name="(retention)", admin=True)


def new_task(
    order: Order, serials: Sequence[str], user: v1.User, description: str, now: datetime
) -> Task:
    return Task(
        id=new_id(now),
        state=TaskState.PENDING,
        owner_id=user.id,
        via=user.reach.token.id,
        owner=user.name,
        description=check_description(description),
        created_at=now,
        request_id=request_id(),
        site_count=len(serials),
        first_sites=tuple(serials[:_SHOWN_SITES]),
        chunk_count=math.ceil(len(serials) / CHUNK_SIZE),
        start_date=order.start_date,
        end_date=order.end_date,
        up_to_today=order.up_to_today,
        selections=tuple(
            Selection(choice.kind.name, tuple(choice.sub_types), tuple(choice.dev_types))
            for choice in order.choices
        ),
        refresh=order.refresh,
        simulated=any(choice.source.simulated for choice in order.choices),
        small=len(serials) * order.items_a_site <= SMALL_TASK,
        counts=Counts(),
        job=Job(Stage.VALIDATE),
        due_at=now,
    )


def _is_long(request: v1.CreateTaskRequest) -> bool:
    return bool(request.sites_file) or len(" ".join(request.sites)) > _SHORT_LIST


@dataclass(frozen=True, kw_only=True)
class Lifecycle:
    mongo: Mongo
    tasks: Tasks
    admission: Admission
    orders: Orders
    catalogue: SiteCatalogue
    estimates: Estimates
    outbox: Outbox
    queue: Queue
    signals: Signals
    clock: Clock

    async def create(self, request: v1.CreateTaskRequest, user: v1.User) -> Task:
        order = self.orders.of_request(request, user)
        if _is_long(request) or request.groups or request.all_sites:
            await self.admission.refuse_early(user, request.request_id)
        task, serials = await self._new_task(order, request, user)
        task = replace(task, request=RequestKey.of(request.request_id, request))
        insertion = self.mongo.transaction(partial(self.insert, task, serials, user))
        task = await self.tasks.create_once(task, insertion)
        await self.queue.wake()
        return task

    async def dry_run(
        self, request: v1.CreateTaskRequest, user: v1.User
    ) -> tuple[Task, v1.Estimate]:
        """The task that would be made. Nothing is stored."""
        order = self.orders.of_request(request, user)
        task, serials = await self._new_task(order, request, user)
        return replace(task, id="", job=None), await self.estimates.of(order, serials, user)

    async def _new_task(
        self, order: Order, request: v1.CreateTaskRequest, user: v1.User
    ) -> tuple[Task, list[str]]:
        read = partial(read_serials, request.sites, request.sites_file)
        named = await in_thread_if(_is_long(request), read)
        serials = await with_groups(named, request, self.catalogue, user)
        task = new_task(order, serials, user, request.description, self.clock())
        task = replace(task, groups=tuple(request.groups), all_sites=request.all_sites)
        return replace(task, grouped_site_count=len(serials) - len(named)), serials

    async def insert(
        self, task: Task, serials: Sequence[str], user: v1.User, session: Session
    ) -> None:
        """Whoever commits the session wakes the plan queue."""
        # First, so that a repeated request id is answered even at the limit.
        await self.tasks.add(task, session)
        await self.admission.admit(task, session)
        await self.tasks.add_sites(task.id, serials, session)
        await self.outbox.audit(user, "task.create", task.id, task.description, session)

    async def describe(self, request: v1.UpdateTaskRequest, user: v1.User) -> None:
        text = check_description(request.description)

        def described(task: Task) -> Task:
            require_unchanged(request.etag, task.etag)
            return replace(task, description=text)

        await self._change(request.id, user, None, described, text)

    async def cancel(self, task_id: str, user: v1.User) -> Task:
        task = await self._change(
            task_id, user, TaskEvent.CANCEL, lambda task: task.with_job(Stage.CANCEL, self.clock())
        ) or await self.tasks.get(task_id, user)
        if task.state not in (TaskState.CANCELLING, TaskState.CANCELLED):
            raise FailedPrecondition(f"the task has already ended as {task.state}").because(
                "STATE_CHANGED"
            )
        return task

    async def cancel_those_of_disabled(self, owners: Owners) -> None:
        for owner_id in await self.tasks.active_owners():
            if await owners.is_disabled(owner_id):
                for task in await self.tasks.active_for(owner_id):
                    # It may have ended just now.
                    with suppress(FailedPrecondition, NotFound):
                        await self.cancel(task.id, _SERVER)

    async def delete_older_than(self, days: int) -> None:
        for task_id in await self.tasks.finished_before(self.clock() - timedelta(days)):
            await self.delete_if_ended(task_id, _RETENTION)

    async def retry(self, task_id: str, user: v1.User) -> Task:
        def again(task: Task) -> Task:
            task = task.with_job(Stage.RESET, self.clock())
            return replace(task, request_id=request_id(), finished_at=None, run=None)

        if changed := await self._change(task_id, user, TaskEvent.RETRY, again):
            return changed
        state = (await self.tasks.get(task_id, user)).state
        raise FailedPrecondition(
            f"only a failed or partial_success task can be retried, and this one is {state}"
        ).because("STATE_CHANGED")

    async def delete(self, task_id: str, user: v1.User) -> None:
        if not await self.delete_if_ended(task_id, user):
            state = (await self.tasks.get(task_id, user)).state
            raise FailedPrecondition(
                f"the task is {state}; it can be deleted once it has ended"
            ).because("STATE_CHANGED")

    async def delete_if_ended(self, task_id: str, user: v1.User) -> bool:
        def gone(task: Task) -> Task:
            return replace(task.with_job(Stage.DELETE, self.clock()), request=None)

        return await self._change(task_id, user, TaskEvent.DELETE, gone) is not None

    async def _change(
        self,
        task_id: str,
        user: v1.User,
        event: TaskEvent | None,
        change: Callable[[Task], Task],
        detail: str = "",
    ) -> Task | None:
        """None if the user has no such task, or its state does not allow the event."""
        action = f"task.{event.name.lower() if event else 'describe'}"

        async def steps(session: Session) -> Task | None:
            before = await self.tasks.find(task_id, user, session)
            if before is None or (event and not before.allows(event)):
                return None
            after = change(before.after(event) if event else before)
            await self.tasks.save(before, after, session)
            if event is TaskEvent.RETRY:
                await self.admission.admit(after, session)
            await self.outbox.audit(user, action, task_id, detail, session)
            return after

        if task := await self.mongo.transaction(steps):
            await self.signals.send(topic(task_id))
            await self.queue.wake()
        return task
