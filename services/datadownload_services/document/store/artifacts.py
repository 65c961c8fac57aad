"""The render cache: a slot for each document, format and renderer version, and its artifact."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta

from pymongo import UpdateOne

from datadownload_services.runtime.batcher import Batcher
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.objects.ledger import Ledger
from datadownload_services.runtime.objects.object_writer import ObjectWriter
from datadownload_services.runtime.stores.mongo import (
    Collection,
    Mongo,
    Record,
    Session,
    find,
    index,
    sparse_index,
)

SLOT_INDEXES = (
    index("document", "document_id"),
    sparse_index("artifact", "artifact.key", having="artifact.key"),
)
ARTIFACT_INDEXES = (
    index("subject", "subject"),
    index("cache_key", "cache_key", unique=True, partialFilterExpression={"state": "live"}),
)


@dataclass(frozen=True)
class Slot:
    document_id: str
    format: str
    renderer_version: str

    @property
    def key(self) -> str:
        return f"{self.document_id}/{self.format}/{self.renderer_version}"


@dataclass(frozen=True)
class Artifact:
    key: str
    size: int
    sha256: str
    crc32: int
    expires_at: datetime


class Superseded(Exception):
    """The body changed during a render, or another renderer took over."""


class Artifacts:
    def __init__(
        self, mongo: Mongo, slots: Collection, objects: Ledger, clock: Clock, ttl: float
    ) -> None:
        self.objects = objects
        self._mongo = mongo
        self._slots = slots
        self._clock = clock
        self._ttl = timedelta(seconds=ttl)
        self._find_slot = Batcher(self._find_slots)
        self._update_slot = Batcher(self._update_slots)

    async def current(self, slot: Slot, generation: int) -> Artifact | None:
        record = await self._find_slot(slot.key)
        if "artifact" not in record or record["generation"] != generation:
            return None
        artifact = Artifact(**record["artifact"])
        return artifact if artifact.expires_at > self._clock() else None

    async def _find_slots(self, keys: list[str]) -> list[Record]:
        found = {slot["_id"]: slot for slot in await find(self._slots, {"_id": {"$in": keys}})}
        return [found.get(key, {}) for key in keys]

    async def reserve(self, slot: Slot, lease_token: str) -> None:
        """Call this before reading the body, so that any later write clears the reservation."""
        await self._update_slot(
            UpdateOne(
                {"_id": slot.key},
                {
                    "$set": {"renderer": lease_token},
                    "$setOnInsert": {"document_id": slot.document_id, "generation": 0},
                },
                upsert=True,
            )
        )

    async def _update_slots(self, updates: list[UpdateOne]) -> list[None]:
        await self._slots.bulk_write(updates)
        return [None] * len(updates)

    def upload(self, slot: Slot) -> AbstractAsyncContextManager[ObjectWriter]:
        return self.objects.upload(slot.document_id)

    async def publish(
        self, slot: Slot, lease_token: str, generation: int, upload: ObjectWriter
    ) -> Artifact:
        sums = upload.checksums
        artifact = Artifact(
            upload.key, sums.size, sums.sha256, sums.crc32, self._clock() + self._ttl
        )

        async def steps(session: Session) -> None:
            reserved = await self._slots.find_one_and_update(
                {"_id": slot.key, "renderer": lease_token, "generation": {"$lte": generation}},
                {
                    "$set": {"generation": generation, "artifact": asdict(artifact)},
                    "$unset": {"renderer": ""},
                },
                session=session,
            )
            if not reserved:
                raise Superseded
            await self.objects.retire({"subject": slot.document_id, "slot": slot.key}, session)
            await self.objects.publish(
                upload.key,
                session,
                expires_at=artifact.expires_at,
                slot=slot.key,
                generation=generation,
                cache_key=f"{slot.key}/{generation}",
            )

        await self._mongo.transaction(steps)
        return artifact

    async def clear_before(self, generations: Sequence[tuple[str, int]]) -> None:
        """Drop what was rendered from these documents' earlier generations."""

        def older(field: str) -> Record:
            return {"$or": [{field: id_, "generation": {"$lt": n}} for id_, n in generations]}

        if generations:
            await self._slots.delete_many(older("document_id"))
            await self.objects.retire(older("subject"))

    async def forget(self, key: str) -> None:
        """Stop pointing to an artifact that has expired or was lost."""
        pointing = {"artifact.key": key}
        await self._slots.delete_one({**pointing, "renderer": None})
        await self._slots.update_one(pointing, {"$unset": {"artifact": ""}})

    async def sweep(self) -> None:
        await self.objects.sweep(unlink=self.forget)
