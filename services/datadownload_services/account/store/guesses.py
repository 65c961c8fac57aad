"""How often each name has been given a wrong password, and when it may be tried next."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from datadownload_services.runtime.stores.mongo import Mongo
from datadownload_services.runtime.stores.queries import index
from datadownload_services.runtime.stores.records import Records

_REMEMBERED = timedelta(hours=1)


@dataclass(frozen=True)
class Guessed:
    id: str
    count: int
    next_at: datetime


class Guesses:
    def __init__(self, records: Records[Guessed]) -> None:
        self._records = records

    @classmethod
    async def open(cls, mongo: Mongo) -> "Guesses":
        expiry = index("expiry", "next_at", expireAfterSeconds=int(_REMEMBERED.total_seconds()))
        return cls(Records(await mongo.collection("PasswordGuess", expiry), Guessed))

    async def so_far(self, name_key: str, now: datetime) -> Guessed:
        first = {"$setOnInsert": {"count": 0, "next_at": now}}
        found = await self._records.update({"_id": name_key}, first, upsert=True)
        assert found
        return found

    async def swap(self, before: Guessed, after: Guessed) -> bool:
        """False if another guess has come in between."""
        records = self._records
        return bool(await records.update(records.write(before), records.difference(before, after)))

    async def forget(self, name_key: str) -> None:
        await self._records.collection.delete_one({"_id": name_key})
