"""Claims on work that is recorded in MongoDB.

A record with work to do has `due_at` and `owner_id`. Claiming sets `claim` to a token and moves
`due_at` to the claim's expiry, so the work of a dead worker simply falls due again.
"""

from collections import Counter
from collections.abc import Collection as Many
from datetime import timedelta

from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.ids import new_token
from datadownload_services.runtime.stores.mongo import (
    EXISTS,
    Collection,
    Query,
    Record,
    Session,
    aggregate,
    find,
    sparse_index,
)

CLAIM_INDEX = sparse_index("claimed", "claim", "due_at", having="claim")
DUE_INDEX = sparse_index("due", "due_at", having="due_at")

MAX_LOST_CLAIMS = 3
WORKER_LOST = f"its worker died or stalled {MAX_LOST_CLAIMS} times in a row"

# The `$unset` of an update that finishes the work.
FINISHED = {"claim": "", "due_at": "", "lost_claims": ""}


def held(record: Record) -> Record:
    """The condition that every update under a claim carries."""
    return {"_id": record["_id"], "claim": record["claim"]}


def is_exhausted(record: Record) -> bool:
    return bool(record["lost_claims"] >= MAX_LOST_CLAIMS)


class ClaimLost(Exception):
    """The work was cancelled, deleted or given to another worker, so this one leaves it."""


class Claims:
    """`only` picks one queue's records from a collection that holds several."""

    def __init__(
        self, records: Collection, clock: Clock, ttl: float, only: Query | None = None
    ) -> None:
        self.ttl = ttl
        self._only = only or {}
        self._records = records
        self._clock = clock

    def due(self) -> Record:
        return {**self._only, "due_at": {"$lte": self._clock()}}

    def live(self) -> Record:
        return {**self._only, "claim": EXISTS, "due_at": {"$gt": self._clock()}}

    async def any_due(self) -> bool:
        return await self._records.find_one(self.due(), ["_id"]) is not None

    async def backlog(self) -> tuple[int, float]:
        """How many records are due, and for how many seconds the oldest has been."""
        summary = {"_id": None, "count": {"$sum": 1}, "oldest": {"$min": "$due_at"}}
        found = await aggregate(
            self._records, {"$match": self.due()}, {"$group": summary}, hint="due"
        )
        if not found:
            return 0, 0
        return found[0]["count"], (self._clock() - found[0]["oldest"]).total_seconds()

    async def take(self, scope: Query, limit: int) -> list[Record]:
        """Claim the records in `scope` that have been due the longest."""
        due = {**scope, **self.due()}
        found = await find(self._records, due, sort="due_at", limit=limit, fields=["_id"])
        return await self._claim([record["_id"] for record in found], due) if found else []

    async def take_fairly(self, limit: int) -> list[Record]:
        """Claim one record each for the owners with the least in flight."""
        due = self.due()
        next_of_each = await aggregate(
            self._records,
            {"$match": due},
            {"$sort": {"due_at": 1}},
            {"$group": {"_id": "$owner_id", "id": {"$first": "$_id"}, "at": {"$min": "$due_at"}}},
        )
        if len(next_of_each) > limit:
            busy = await self.in_flight("owner_id")
            next_of_each.sort(key=lambda owner: (busy[owner["_id"]], owner["at"]))
        ids = [owner["id"] for owner in next_of_each[:limit]]
        return await self._claim(ids, due) if ids else []

    async def take_by_priority(self, limit: int) -> list[Record]:
        """Claim the records of the highest `priority`, the oldest first."""
        due = self.due()
        order = {"$sort": {"priority": -1, "created_at": 1}}
        first = {"$limit": limit}, {"$project": {"_id": True}}
        found = await aggregate(self._records, {"$match": due}, order, *first, hint="due")
        return await self._claim([record["_id"] for record in found], due) if found else []

    async def in_flight(self, field: str) -> Counter[str]:
        groups = await aggregate(
            self._records,
            {"$match": self.live()},
            {"$group": {"_id": f"${field}", "count": {"$sum": 1}}},
        )
        return Counter({group["_id"]: group["count"] for group in groups})

    async def renew(self, records: Many[Record]) -> None:
        if records:
            await self._records.update_many(
                {"$or": [held(record) for record in records]},
                {"$set": {"due_at": self._clock() + timedelta(seconds=self.ttl)}},
            )

    async def release(
        self, record: Record, delay: float = 0, session: Session | None = None
    ) -> None:
        """Hand work back, which does not count against it."""
        await self._records.update_one(
            held(record),
            {"$set": {"due_at": self._clock() + timedelta(seconds=delay)}, "$unset": {"claim": ""}},
            session=session,
        )

    async def _claim(self, ids: list[object], still_due: Query) -> list[Record]:
        token = new_token()
        previous_expired = {"$cond": [{"$ifNull": ["$claim", False]}, 1, 0]}
        change = {
            "lost_claims": {"$add": [{"$ifNull": ["$lost_claims", 0]}, previous_expired]},
            "claim": token,
            "due_at": self._clock() + timedelta(seconds=self.ttl),
        }
        chosen = {"_id": {"$in": ids}}
        await self._records.update_many({**chosen, **still_due}, [{"$set": change}], hint="_id_")
        return await find(self._records, {**chosen, "claim": token}, hint="_id_")
