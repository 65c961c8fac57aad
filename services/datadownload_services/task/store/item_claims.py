"""The items that wait for a fetch worker, or that one holds."""

from collections.abc import Sequence

from datadownload_services.runtime.stores.queries import EXISTS, find
from datadownload_services.runtime.work.claims import Claims, held
from datadownload_services.task.records import Item, Wait

_UNQUEUED_AT_ONCE = 5000


class ItemClaims(Claims[Item]):
    async def tasks_with_due_items(self) -> list[str]:
        # The condition on task_id lets MongoDB skip through the index, one key for each task.
        return await self._collection.distinct("task_id", {"task_id": {"$gt": ""}, **self.due()})

    async def take_from(self, task_id: str, limit: int) -> list[Item]:
        return await self.take({"task_id": task_id}, limit)

    async def waits_in_flight(self, task_id: str) -> list[Wait]:
        """One for each of the task's items that a worker holds."""
        query = {"task_id": task_id, **self.live()}
        found = await find(self._collection, query, fields=["waiting"], hint="claimed")
        return [Wait(item.get("waiting", "")) for item in found]

    async def next_due(self, task_id: str) -> Item | None:
        return await self._records.one({"task_id": task_id, "due_at": EXISTS}, sort="due_at")

    async def note_wait(self, item: Item, wait: Wait) -> None:
        await self._collection.update_one(held(item), {"$set": {"waiting": wait}})

    async def hasten_waiters(self, document_ids: Sequence[str]) -> bool:
        """Make due those that wait for someone else's fetch. False if there are none."""
        waiters = {
            "document_id": {"$in": document_ids},
            "waiting": Wait.OTHER_FETCH,
            "due_at": EXISTS,
            "claim": None,
        }
        update = {"$min": {"due_at": self._clock()}}
        result = await self._collection.update_many(waiters, update, hint="document")
        return bool(result.matched_count)

    async def unqueue_some(self, task_id: str) -> bool:
        """Take a task's items out of the index that workers search. False if none was in it."""
        query = {"task_id": task_id, "due_at": EXISTS}
        found = await find(self._collection, query, limit=_UNQUEUED_AT_ONCE, fields=["_id"])
        if found:
            await self._collection.update_many(
                {"_id": {"$in": [item["_id"] for item in found]}},
                {"$unset": dict.fromkeys(("claim", "due_at", "lost_claims"), "")},
            )
        return bool(found)
