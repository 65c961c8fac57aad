"""The one way in which workers write: a transaction that also updates the task and its counts.

The task's record is written first and conditionally, so nothing overtakes a cancel or a delete.
"""

import asyncio
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from pymongo import DeleteOne, InsertOne, ReplaceOne, ReturnDocument, UpdateMany, UpdateOne

from datadownload import v1
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.observe import metrics
from datadownload_services.runtime.stores.mongo import Mongo, Query, Record, Session
from datadownload_services.runtime.work.claims import ClaimLost, held
from datadownload_services.runtime.work.outbox import Outbox
from datadownload_services.runtime.work.signals import Signals
from datadownload_services.task.states import counted_as, state_if_done
from datadownload_services.task.store.schema import Schema

Write = InsertOne[Record] | ReplaceOne[Record] | UpdateOne | UpdateMany | DeleteOne


def topic(task_id: str) -> str:
    """Signalled whenever the task changes."""
    return f"task:{task_id}"


@dataclass
class Changes:
    """Writes to the records below one task, with what they do to its counts."""

    counts: Counter[str] = field(default_factory=Counter)
    site_lists: list[Write] = field(default_factory=list)
    items: list[Write] = field(default_factory=list)
    attempts: list[Write] = field(default_factory=list)
    bindings: list[Write] = field(default_factory=list)

    def add_item(self, item: Record) -> None:
        self.counts.update(counted_as(item))
        self.items.append(InsertOne(item))

    def change_item(self, item: Record, fields: Record, unset: Iterable[str] = ()) -> None:
        """A claimed item is changed only while its claim holds."""
        self.counts.update(counted_as(item | fields))
        self.counts.subtract(counted_as(item))
        condition = held(item) if "claim" in item else {"_id": item["_id"], "state": item["state"]}
        self.items.append(
            UpdateOne(condition, {"$set": fields, "$unset": dict.fromkeys(unset, "")})
        )

    def remove_item(self, item: Record) -> None:
        self.counts.subtract(counted_as(item))
        self.items.append(DeleteOne({"_id": item["_id"]}))

    def bind(self, binding: Record) -> None:
        self.counts["counts.files"] += 1
        self.bindings.append(InsertOne(binding))

    def include(self, other: "Changes") -> None:
        self.counts.update(other.counts)
        self.site_lists += other.site_lists
        self.items += other.items
        self.attempts += other.attempts
        self.bindings += other.bindings


class Committer:
    def __init__(
        self, mongo: Mongo, schema: Schema, outbox: Outbox, signals: Signals, clock: Clock
    ) -> None:
        self._mongo = mongo
        self._schema = schema
        self._outbox = outbox
        self._signals = signals
        self._clock = clock
        # Transactions on one task conflict, and queueing here is cheaper than running again.
        self._locks = WeakValueDictionary[str, asyncio.Lock]()

    async def commit(
        self, condition: Query, update: Query, changes: Changes, end_as: str = ""
    ) -> Record:
        """Raises ClaimLost, with nothing written, unless the task and the items are as expected.

        The task ends if that was the last of its work, or in any case with `end_as`.
        """

        async def steps(session: Session) -> Record:
            task = await self._schema.tasks.find_one_and_update(
                condition,
                {**update, "$inc": dict(changes.counts)},
                return_document=ReturnDocument.AFTER,
                session=session,
            )
            if task is None:
                raise ClaimLost
            await self._write(changes, session)
            state = end_as or state_if_done(task)
            return await self._end(task, state, session) if state else task

        async with self._locks.setdefault(condition["_id"], asyncio.Lock()):
            task = await self._mongo.transaction(steps)
        _count_endings(changes.counts)
        await self._signals.send(topic(task["_id"]))
        return task

    async def _write(self, changes: Changes, session: Session) -> None:
        schema = self._schema
        if changes.items:
            done = await schema.items.bulk_write(changes.items, ordered=False, session=session)
            if done.inserted_count + done.matched_count + done.deleted_count != len(changes.items):
                raise ClaimLost
        for collection, writes in (
            (schema.site_lists, changes.site_lists),
            (schema.attempts, changes.attempts),
            (schema.bindings, changes.bindings),
        ):
            if writes:
                await collection.bulk_write(writes, session=session)

    async def _end(self, task: Record, state: str, session: Session) -> Record:
        ending = {"state": state, "finished_at": self._clock()}
        await self._schema.tasks.update_one({"_id": task["_id"]}, {"$set": ending}, session=session)
        notification = v1.Notification(
            user_id=task["owner_id"], task_id=task["_id"], state=state, title=task["description"]
        )
        await self._outbox.notify(notification, session)
        return task | ending


def _count_endings(counts: Counter[str]) -> None:
    reused = counts["counts.reused"]
    endings = Counter(
        reused=reused,
        fetched=counts["counts.success"] + counts["counts.skipped"] - reused,
        failed=counts["counts.failed"] + counts["counts.partial"],
    )
    # A retry takes failures back, which a counter cannot show.
    for ending, count in (+endings).items():
        metrics.ITEMS.labels(ending).inc(count)
