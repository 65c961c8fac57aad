"""The record of every object, from before its upload until after its deletion.

    uploading ──publish──▶ live ──retire or expire──▶ retired ──▶ (gone)
        └──give up or time out──▶ abandoned ──▶ (gone)

Publishing and sweeping compete by compare-and-set on `state`. `due_at` says when the sweep looks
at a record next. No TTL index may remove one, since its object would then stay for ever.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from datetime import datetime, timedelta
from functools import partial

from datadownload.errors import Aborted
from datadownload_services.runtime.background import attempt, renewing
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.ids import new_token
from datadownload_services.runtime.objects.object_writer import ObjectWriter
from datadownload_services.runtime.objects.s3 import ObjectMissing, ObjectStore
from datadownload_services.runtime.stores.leases import ReaderLeases
from datadownload_services.runtime.stores.mongo import (
    Collection,
    Query,
    Record,
    Session,
    find,
    sparse_index,
)

LEDGER_INDEX = sparse_index("due", "due_at", having="due_at")

# A paused writer may finish an upload after it was swept, so the sweep comes back for this long.
_ABANDONED_FOR = timedelta(days=1)
_SWEEP_BATCH = 500

Unlink = Callable[[str], Awaitable[object]]


def _swept() -> Aborted:
    return Aborted("the upload stalled and was cleared away", reason="UPLOAD_SWEPT")


class Ledger:
    def __init__(
        self,
        records: Collection,
        store: ObjectStore,
        readers: ReaderLeases,
        clock: Clock,
        *,
        prefix: str,
        lease_ttl: float,
        grace: float,
    ) -> None:
        self._records = records
        self._store = store
        self._readers = readers
        self._clock = clock
        self._prefix = prefix
        self._lease_ttl = timedelta(seconds=lease_ttl)
        self._grace = timedelta(seconds=grace)

    @asynccontextmanager
    async def upload(self, subject: str) -> AsyncIterator[ObjectWriter]:
        """Write to a new key. Leaving by an exception removes what was not published."""
        writer = ObjectWriter(self._store, f"{self._prefix}/{subject}/{new_token()}")
        unpublished, now = {"_id": writer.key, "state": "uploading"}, self._clock()
        await self._records.insert_one(
            {**unpublished, "subject": subject, "created_at": now, "due_at": now + self._lease_ttl}
        )
        try:
            async with renewing(
                self._lease_ttl.total_seconds(),
                partial(self._postpone, unpublished, self._lease_ttl),
            ):
                yield writer
        except BaseException as error:
            if not writer.has_begun:
                await attempt(partial(self._records.delete_one, {"_id": writer.key}))
                raise
            swept = isinstance(error, ObjectMissing) and not await self._records.find_one(
                unpublished
            )
            await attempt(writer.settle)
            await attempt(partial(self._abandon, {"_id": writer.key}))
            if swept:
                raise _swept() from None
            raise

    async def publish(
        self, key: str, session: Session, *, expires_at: datetime | None = None, **fields: object
    ) -> None:
        """Call this in the transaction that makes something point to the object."""
        change: Record = {"$set": {"state": "live", **fields}}
        if expires_at:
            change["$set"]["due_at"] = expires_at
        else:
            change["$unset"] = {"due_at": ""}
        published = await self._records.update_one(
            {"_id": key, "state": "uploading"}, change, session=session
        )
        if not published.matched_count:
            raise _swept()

    async def retire(self, query: Query, session: Session | None = None) -> None:
        """Have objects deleted once their readers have finished."""
        await self._records.update_many(
            {**query, "state": "live"},
            {"$set": {"state": "retired", "due_at": self._clock()}},
            session=session,
        )

    async def read(self, key: str, offset: int, length: int) -> AsyncGenerator[bytes, None]:
        """Raises BeingDeleted or ObjectMissing before the first chunk, if the object is gone."""
        async with (
            self._readers.shared(key),
            aclosing(self._store.read(key, offset, length)) as chunks,
        ):
            async for chunk in chunks:
                yield chunk

    async def remove_unless_read(self, key: str) -> None:
        """Of an object that has been retired."""
        if not await self._readers.exclude(key, self._grace.total_seconds()):
            await self.remove_now(key)

    async def remove_now(self, key: str) -> None:
        await self._store.remove(key)
        await self._records.delete_one({"_id": key})

    async def sweep(self, unlink: Unlink | None = None) -> None:
        """Clean up what is due. `unlink` removes the pointer to an object that has expired."""
        while True:
            due = {"due_at": {"$lte": self._clock()}}
            records = await find(self._records, due, sort="due_at", limit=_SWEEP_BATCH)
            for record in records:
                # Postponing first keeps other replicas off it, and brings a failure back later.
                unchanged = {"_id": record["_id"], "state": record["state"], **due}
                if await self._postpone(unchanged, self._grace):
                    await attempt(partial(self._clean, record, unlink))
            if len(records) < _SWEEP_BATCH:
                return

    async def _clean(self, record: Record, unlink: Unlink | None) -> None:
        key = record["_id"]
        if record["state"] == "live":
            if unlink:
                await unlink(key)
            await self.retire({"_id": key})
        elif record["state"] == "retired":
            idle = not await self._readers.exclude(key, self._grace.total_seconds())
            if idle and record.get("idle"):
                await self.remove_now(key)
            else:
                await self._records.update_one({"_id": key}, {"$set": {"idle": idle}})
        else:
            await self._abandon(record)

    async def _abandon(self, record: Record) -> None:
        key, now = record["_id"], self._clock()
        await self._records.update_one(
            {"_id": key, "state": "uploading"}, {"$set": {"state": "abandoned"}}
        )
        # The transaction that publishes it may have committed although its caller saw an error.
        if await self._records.find_one({"_id": key, "state": {"$ne": "abandoned"}}):
            return
        await self._store.remove_unfinished(key)
        await self._store.remove(key)
        age = now - record.get("created_at", now)
        if age > _ABANDONED_FOR:
            await self._records.delete_one({"_id": key})
        else:
            await self._postpone({"_id": key}, max(age, self._grace))

    async def _postpone(self, query: Query, delay: timedelta) -> bool:
        result = await self._records.update_one(query, {"$set": {"due_at": self._clock() + delay}})
        return bool(result.matched_count)
