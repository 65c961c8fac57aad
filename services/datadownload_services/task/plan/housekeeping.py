"""The stages after a retry, a lost plan, a cancel and a delete. Each may touch many records."""

from dataclasses import replace

from pymongo import InsertOne, UpdateMany

from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.stores.mongo import EXISTS, Collection, Query, Record, find
from datadownload_services.runtime.work.claims import FINISHED, WORKER_LOST, Claims, held
from datadownload_services.task.changes import Changes
from datadownload_services.task.plan.jobs import Job, Step
from datadownload_services.task.request.sites import STAGE
from datadownload_services.task.states import Problem
from datadownload_services.task.store.items import Items, unit_of
from datadownload_services.task.store.schema import Schema, below, key_of
from datadownload_services.task.store.site_lists import CHUNK_SIZE, chunk_of

_BATCH = 5000
_CANCEL_POLL = 0.1
# An unsupported devType has no unit to fetch, so it stays failed.
_TO_RETRY = {"state": {"$in": ["failed", "partial"]}, "outcome": {"$ne": "unsupported_dev_type"}}
_FILES_AGAIN = {"$set": {"state": "pending", "attempts": 0}, "$inc": {"manual_attempts": 1}}
_TO_VALIDATE = {"state": "pending", "kind": ""}
_LOST = Problem("worker_lost", STAGE, WORKER_LOST)


class Housekeeping:
    def __init__(self, schema: Schema, items: Items, item_claims: Claims, clock: Clock) -> None:
        self._schema = schema
        self._items = items
        self._item_claims = item_claims
        self._clock = clock

    async def reset(self, task: Record, job: Job) -> Step:
        """Make failures pending again. Invalid sites go into new chunks, to be validated."""
        if not job.cursor:
            job = replace(job, first_chunk=task["chunk_count"])
        failures = await self._items.after(task["_id"], job.cursor, _TO_RETRY, CHUNK_SIZE)
        if not failures:
            has_sites = task["chunk_count"] > job.first_chunk
            return Step(Job("validate", job.first_chunk, job.first_chunk) if has_sites else None)
        changes, due = Changes(), {"owner_id": task["owner_id"], "due_at": self._clock()}
        for item in failures:
            manual_attempts = item.get("manual_attempts", 0) + 1
            again = {"state": "pending", "attempts": 0, "manual_attempts": manual_attempts}
            changes.change_item(
                item,
                again | due if item["kind"] else again,
                unset=("outcome", "reused", "failed_file_count"),
            )
            if item.get("failed_file_count"):
                failed_files = {"state": "failed", "_id": below(item["_id"])}
                update = _FILES_AGAIN | {"$unset": {"outcome": ""}}
                changes.attempts.append(UpdateMany(failed_files, update))
        fields = {}
        if serials := [unit_of(item).site for item in failures if not item["kind"]]:
            changes.site_lists.append(
                InsertOne(chunk_of(task["_id"], task["chunk_count"], serials))
            )
            fields["chunk_count"] = task["chunk_count"] + 1
        return Step(replace(job, cursor=key_of(failures[-1])), changes, fields)

    async def abandon(self, task: Record, job: Job) -> Step:
        """Fail the sites that a retry made pending, now that nothing will validate them."""
        sites = await self._items.after(task["_id"], "", _TO_VALIDATE, CHUNK_SIZE)
        changes, failed = Changes(), _LOST.failed(self._clock())
        for item in sites:
            changes.change_item(item, failed)
        return Step(job if sites else None, changes)

    async def cancel(self, task: Record, job: Job) -> Step:
        in_flight = {"task_id": task["_id"], **self._item_claims.live()}
        if await self._schema.items.find_one(in_flight, ["_id"], hint="claimed"):
            return Step(job, pause=_CANCEL_POLL)
        return Step(Job("unqueue"), end_as="cancelled")

    async def unqueue(self, task: Record, job: Job) -> Step:
        """Take a cancelled task's items out of the index that workers search."""
        items = self._schema.items
        batch = await _batch(items, {"task_id": task["_id"], "due_at": EXISTS})
        if batch is None:
            return Step(None)
        await items.update_many(batch, {"$unset": FINISHED})
        return Step(job)

    async def delete(self, task: Record, job: Job) -> Step | None:
        schema = self._schema
        for collection in (schema.bindings, schema.attempts, schema.items, schema.site_lists):
            if batch := await _batch(collection, {"_id": below(task["_id"])}):
                await collection.delete_many(batch)
                return Step(job)
        await schema.tasks.delete_one(held(task))
        return None


async def _batch(collection: Collection, query: Query) -> Query | None:
    found = await find(collection, query, limit=_BATCH, fields=["_id"])
    return {"_id": {"$in": [record["_id"] for record in found]}} if found else None
