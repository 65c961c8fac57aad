"""What users do to a task: create, describe, cancel, retry, delete."""

import asyncio
from collections.abc import Sequence

from pymongo import ReturnDocument

from datadownload import v1
from datadownload.errors import FailedPrecondition, InvalidArgument
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.ids import new_id
from datadownload_services.runtime.mongo import Mongo, Query, Record, Session
from datadownload_services.runtime.outbox import Outbox
from datadownload_services.runtime.peers import request_id
from datadownload_services.runtime.queue import Queue
from datadownload_services.runtime.requests import create_once
from datadownload_services.runtime.signals import Signals
from datadownload_services.task.changes import topic
from datadownload_services.task.estimates import Estimates
from datadownload_services.task.jobs import Job
from datadownload_services.task.orders import Orders, check_description
from datadownload_services.task.schema import Schema
from datadownload_services.task.serials import read_serials
from datadownload_services.task.site_lists import first_chunks
from datadownload_services.task.states import ACTIVE, DELETED, FINAL, RETRYABLE
from datadownload_services.task.tasks import Tasks, accessible

_SHOWN_SITES = 5
# Whoever worked on the job before finds its claim gone.
_UNCLAIMED = {"claim": "", "lost_claims": ""}


class Lifecycle:
    def __init__(
        self,
        mongo: Mongo,
        schema: Schema,
        tasks: Tasks,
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
        self._orders = orders
        self._estimates = estimates
        self._outbox = outbox
        self._queue = queue
        self._signals = signals
        self._clock = clock

    async def create(self, request: v1.CreateTaskRequest, user: v1.User) -> Record:
        """A dry run gives a record with no id and no state, and with an `estimate`."""
        order, now = self._orders.of_request(request), self._clock()
        serials = await asyncio.to_thread(read_serials, request.sites, request.sites_file)
        if not serials:
            raise InvalidArgument.of("sites", "name at least one site")
        task = {
            "owner_id": user.id,
            "owner": user.name,
            "description": check_description(request.description),
            "site_count": len(serials),
            "first_sites": serials[:_SHOWN_SITES],
            "counts": {"total": 0},
            "created_at": now,
            **order.fields(),
        }
        if request.validate_only:
            estimate = await self._estimates.of(order, serials, user)
            return task | {"_id": "", "state": "", "estimate": estimate}

        chunks = first_chunks(task_id := new_id(now), serials)
        task |= {"_id": task_id, "state": "pending", "chunk_count": len(chunks)}
        task |= {"request_id": request_id(), **Job("validate").due(now)}

        async def insert(record: Record) -> None:
            async def steps(session: Session) -> None:
                await self._schema.tasks.insert_one(record, session=session)
                await self._schema.site_lists.insert_many(chunks, session=session)
                await self._outbox.audit(user, "task.create", task_id, request.description, session)

            await self._mongo.transaction(steps)

        task = await create_once(self._schema.tasks, task, request.request_id, request, insert)
        await self._queue.wake()
        return task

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
                await self._outbox.audit(user, f"task.{verb}", task_id, detail, session)
            return task

        if task := await self._mongo.transaction(steps):
            await self._signals.send(topic(task_id))
            await self._queue.wake()
        return task
