"""What users do to a task: create, describe, cancel, retry, delete."""

import asyncio
import math
from collections.abc import Sequence
from datetime import datetime
from functools import partial

from pymongo import ReturnDocument

from datadownload import v1
from datadownload.errors import FailedPrecondition, InvalidArgument
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.ids import new_id
from datadownload_services.runtime.rpc.peers import request_id
from datadownload_services.runtime.stores.mongo import Mongo, Query, Record, Session
from datadownload_services.runtime.stores.requests import create_once
from datadownload_services.runtime.work.outbox import Outbox
from datadownload_services.runtime.work.queue import Queue
from datadownload_services.runtime.work.signals import Signals
from datadownload_services.task.changes import topic
from datadownload_services.task.plan.jobs import Job
from datadownload_services.task.request.estimates import Estimates
from datadownload_services.task.request.orders import Order, Orders, check_description
from datadownload_services.task.request.serials import read_serials
from datadownload_services.task.states import ACTIVE, DELETED, FINAL, RETRYABLE
from datadownload_services.task.store.admission import Admission
from datadownload_services.task.store.schema import Schema
from datadownload_services.task.store.site_lists import CHUNK_SIZE, first_chunks
from datadownload_services.task.store.tasks import Tasks, accessible

_SHOWN_SITES = 5
# Whoever worked on the job before finds its claim gone.
_UNCLAIMED = {"claim": "", "lost_claims": ""}


def new_task(
    order: Order, serials: Sequence[str], user: v1.User, description: str, now: datetime
) -> Record:
    return {
        "_id": new_id(now),
        "state": "pending",
        "owner_id": user.id,
        "owner": user.name,
        "description": check_description(description),
        "site_count": len(serials),
        "first_sites": serials[:_SHOWN_SITES],
        "chunk_count": math.ceil(len(serials) / CHUNK_SIZE),
        "counts": {"total": 0},
        "created_at": now,
        "request_id": request_id(),
        **order.fields(),
        **Job("validate").due(now),
    }


class Lifecycle:
    def __init__(
        self,
        mongo: Mongo,
        schema: Schema,
        tasks: Tasks,
        admission: Admission,
        orders: Orders,
        estimates: Estimates,
        outbox: Outbox,
        queue: Queue,
        signals: Signals,
        clock: Clock,
    ) -> None:
        self._mongo = mongo
        self._schema = schema
        self._tasks = tasks
        self._admission = admission
        self._orders = orders
        self._estimates = estimates
        self._outbox = outbox
        self._queue = queue
        self._signals = signals
        self._clock = clock

    async def create(self, request: v1.CreateTaskRequest, user: v1.User) -> Record:
        """A dry run gives a record with no id and no state, and with an `estimate`."""
        order, now = self._orders.of_request(request), self._clock()
        if not request.validate_only:
            await self._admission.refuse_early(user, request.request_id)
        serials = await asyncio.to_thread(read_serials, request.sites, request.sites_file)
        if not serials:
            raise InvalidArgument.of("sites", "name at least one site")
        task = new_task(order, serials, user, request.description, now)
        if request.validate_only:
            estimate = await self._estimates.of(order, serials, user)
            del task["job"]
            return task | {"_id": "", "state": "", "estimate": estimate}

        async def insert(record: Record) -> None:
            await self._mongo.transaction(partial(self.insert, record, serials, user))

        task = await create_once(self._schema.tasks, task, request.request_id, request, insert)
        await self._queue.wake()
        return task

    async def insert(
        self, task: Record, serials: Sequence[str], user: v1.User, session: Session
    ) -> None:
        """Whoever commits the session wakes the plan queue."""
        # First, so that a repeated request id is answered even at the limit.
        await self._schema.tasks.insert_one(task, session=session)
        await self._admission.admit(task, session)
        chunks = first_chunks(task["_id"], serials)
        await self._schema.site_lists.insert_many(chunks, session=session)
        await self._outbox.audit(user, "task.create", task["_id"], task["description"], session)

    async def describe(self, task_id: str, description: str, user: v1.User) -> None:
        update = {"$set": {"description": check_description(description)}}
        await self._change(task_id, user, "describe", (), update, description)

    async def cancel(self, task_id: str, user: v1.User) -> Record:
        fields = {"state": "cancelling", **Job("cancel").due(self._clock())}
        update = {"$set": fields, "$unset": _UNCLAIMED}
        task = await self._change(task_id, user, "cancel", ACTIVE, update)
        task = task or await self._tasks.get(task_id, user)
        if task["state"] not in ("cancelling", "cancelled"):
            raise FailedPrecondition(f"the task has already ended as {task['state']}")
        return task

    async def retry(self, task_id: str, user: v1.User) -> Record:
        job = Job("reset").due(self._clock())
        update = {
            "$set": {"state": "pending", "request_id": request_id(), **job},
            "$unset": {"finished_at": "", "run": ""},
        }
        changed = await self._change(task_id, user, "retry", RETRYABLE, update)
        if changed is None:
            state = (await self._tasks.get(task_id, user))["state"]
            raise FailedPrecondition(
                f"only a failed or partial_success task can be retried, and this one is {state}"
            )
        return changed

    async def delete(self, task_id: str, user: v1.User) -> None:
        if not await self.delete_if_ended(task_id, user):
            state = (await self._tasks.get(task_id, user))["state"]
            raise FailedPrecondition(f"the task is {state}; it can be deleted once it has ended")

    async def delete_if_ended(self, task_id: str, user: v1.User) -> bool:
        update = {
            "$set": {"state": DELETED, **Job("delete").due(self._clock())},
            "$unset": {"request": "", **_UNCLAIMED},
        }
        return await self._change(task_id, user, "delete", FINAL, update) is not None

    async def _change(
        self,
        task_id: str,
        user: v1.User,
        verb: str,
        from_states: Sequence[str],
        update: Query,
        detail: str = "",
    ) -> Record | None:
        """None if the user has no such task in one of the states. No states means any."""
        condition = {"_id": task_id, **accessible(user)}
        if from_states:
            condition["state"] = {"$in": from_states}

        async def steps(session: Session) -> Record | None:
            task = await self._schema.tasks.find_one_and_update(
                condition, update, return_document=ReturnDocument.AFTER, session=session
            )
            if task:
                if verb == "retry":
                    await self._admission.admit(task, session)
                await self._outbox.audit(user, f"task.{verb}", task_id, detail, session)
            return task

        if task := await self._mongo.transaction(steps):
            await self._signals.send(topic(task_id))
            await self._queue.wake()
        return task
