"""The catalogue: the authority on documents that are files, and a mirror of the structured ones."""

import asyncio
from collections.abc import Sequence

from pymongo import ReturnDocument, UpdateOne
from pymongo.errors import BulkWriteError, DuplicateKeyError

from datadownload import v1
from datadownload.errors import InvalidArgument
from datadownload_services.document.records import DOCUMENT_STATES, Stored, Target
from datadownload_services.kinds.days import parse_date
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.mongo import (
    Collection,
    Mongo,
    Record,
    Session,
    find,
    index,
    matching,
    starting_with,
)
from datadownload_services.runtime.paging import Page

_SEPARATOR = "\x1f"
_DUPLICATE_KEY = 11000
_MIRRORED = (
    "state",
    "generation",
    "round_id",
    "row_count",
    "size",
    "sha256",
    "source_fetched_at",
    "updated_at",
)


class Catalogue:
    def __init__(self, documents: Collection, clock: Clock) -> None:
        self._documents = documents
        self._clock = clock

    @classmethod
    async def open(cls, mongo: Mongo, clock: Clock) -> "Catalogue":
        filters = ("kind", "device", "date", "sub_type", "state", "empty")
        documents = await mongo.collection(
            "Document",
            index("request_key", "request_key", unique=True),
            index("order", "order"),
            *(index(field, field, "order") for field in filters),
        )
        return cls(documents, clock)

    async def find(self, ids: Sequence[str], session: Session | None = None) -> dict[str, Stored]:
        found = await find(self._documents, {"_id": {"$in": ids}}, session=session) if ids else []
        return {record["_id"]: record for record in found}

    async def begin_rounds(self, targets: Sequence[Target]) -> dict[str, Stored]:
        """Raise the fences. Frozen documents are left alone, and out of the result."""
        records = await asyncio.gather(*map(self._begin_round, targets))
        return {record["_id"]: record for record in records if record}

    async def _begin_round(self, target: Target) -> Record | None:
        try:
            return await self._documents.find_one_and_update(
                {"_id": target.id, "state": {"$ne": "frozen"}},
                {
                    "$inc": {"fence": 1},
                    "$set": {"round_began_at": self._clock()},
                    "$setOnInsert": {**_identity(target), "state": "missing", "generation": 0},
                },
                upsert=True,
                return_document=ReturnDocument.AFTER,
            )
        except DuplicateKeyError:
            return None

    async def update(
        self, target: Target, before: Stored, session: Session, **fields: object
    ) -> Stored:
        """Write the next generation of a record that this transaction has read."""
        fields |= {"generation": before["generation"] + 1, "updated_at": self._clock()}
        after = {**before, **fields}
        fields["empty"] = target.describe(after).empty
        await self._documents.update_one({"_id": target.id}, {"$set": fields}, session=session)
        return after

    async def mirror(self, documents: Sequence[tuple[Target, Stored]]) -> None:
        updates = [
            UpdateOne(
                {"_id": target.id, "generation": {"$lt": record["generation"]}},
                {
                    "$set": {name: record[name] for name in _MIRRORED}
                    | {"empty": not record["row_count"]},
                    "$setOnInsert": _identity(target),
                },
                upsert=True,
            )
            for target, record in documents
        ]
        try:
            await self._documents.bulk_write(updates, ordered=False)
        except BulkWriteError as error:
            # A duplicate means that this generation, or a later one, is there already.
            if {problem["code"] for problem in error.details["writeErrors"]} != {_DUPLICATE_KEY}:
                raise

    async def list(self, wanted: v1.DocumentFilter, page: Page) -> tuple[Sequence[Stored], str]:
        state = DOCUMENT_STATES.name(wanted.state, "filter.state")
        if state == "missing":
            raise InvalidArgument.of("filter.state", "the catalogue lists stored documents only")
        query = matching(
            kind=wanted.kind,
            device=wanted.device,
            sub_type=wanted.sub_type,
            state=state or {"$ne": "missing"},
            empty=wanted.empty if wanted.HasField("empty") else None,
        )
        query["order"] = {"$gt": page.cursor}
        if wanted.site:
            query["order"] |= starting_with(wanted.site + _SEPARATOR)
        if wanted.start_date or wanted.end_date:
            query["date"] = {
                "$gte": parse_date(
                    wanted.start_date or "1900-01-01", "filter.startDate"
                ).isoformat(),
                "$lte": parse_date(wanted.end_date or "2999-12-31", "filter.endDate").isoformat(),
            }
        found = await find(self._documents, query, sort="order", limit=page.probe)
        return page.cut(found, lambda record: record["order"])


def _identity(target: Target) -> Record:
    unit = target.unit
    order = (unit.site, unit.kind, unit.date, unit.sub_type, unit.device, target.id)
    return {
        "request_key": target.request_key,
        "unit": unit.SerializeToString(),
        "order": _SEPARATOR.join(order),
        "kind": unit.kind,
        "device": unit.device,
        "date": unit.date,
        "sub_type": unit.sub_type,
    }
