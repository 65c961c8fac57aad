"""The files of documents: every query on the entry collection."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from datetime import datetime

from pymongo import UpdateOne

from datadownload import v1
from datadownload_services.kinds import identity
from datadownload_services.runtime.clock import timestamp
from datadownload_services.runtime.objects.checksums import Checksums
from datadownload_services.runtime.rpc.paging import MAX_PAGE_SIZE, Page
from datadownload_services.runtime.stores.mongo import Mongo, Session
from datadownload_services.runtime.stores.queries import (
    EXISTS,
    Collection,
    Record,
    aggregate,
    find,
    index,
)
from datadownload_services.runtime.stores.records import Records


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One file of a document."""

    id: str
    document_id: str
    # What tells it from the document's other files.
    source_file: str
    ids: tuple[str, ...]
    name: str
    final: bool = False
    damaged: bool = False
    # Its key in the object store. Empty for a file that was listed and never fetched.
    object: str = ""
    size: int = 0
    sha256: str = ""
    crc32: int = 0
    fetched_at: datetime | None = None

    @property
    def message(self) -> v1.Entry:
        return v1.Entry(
            id=self.id,
            document_id=self.document_id,
            file=v1.ListedFile(ids=self.ids, name=self.name),
            stored=bool(self.object),
            final=self.final,
            damaged=self.damaged,
            size=self.size,
            sha256=self.sha256,
            fetch_time=timestamp(self.fetched_at),
        )


@dataclass(frozen=True)
class Tally:
    """A document's entries, summed up. The last four are of the latest listing."""

    stored: int = 0
    size: int = 0
    never_fetched: int = 0
    not_current: int = 0
    listed: int = 0
    # The names of a few.
    damaged: Sequence[str] = ()


class Entries:
    def __init__(self, entries: Collection) -> None:
        self._entries = entries
        self._records = Records(entries, Entry)

    @classmethod
    async def open(cls, mongo: Mongo) -> "Entries":
        unique = index("source_file", "document_id", "source_file", unique=True)
        return cls(await mongo.collection("Entry", unique))

    async def get(
        self, document_id: str, entry_id: str, session: Session | None = None
    ) -> Entry | None:
        return await self._records.one({"_id": entry_id, "document_id": document_id}, session)

    async def page(self, document_id: str, page: Page) -> tuple[Sequence[Entry], str]:
        query = {"document_id": document_id, "source_file": {"$gt": page.cursor}}
        found = await self._records.find(query, sort="source_file", limit=page.probe)
        return page.cut(found, lambda entry: entry.source_file)

    async def of_documents(self, ids: Sequence[str]) -> AsyncGenerator[list[Entry], None]:
        order = [("document_id", 1), ("source_file", 1)]
        async with self._entries.find({"document_id": {"$in": ids}}, sort=order) as cursor:
            while entries := await cursor.to_list(MAX_PAGE_SIZE):
                yield list(map(self._records.read, entries))

    async def relist(
        self,
        document_id: str,
        files: Sequence[v1.ListedFile],
        session: Session,
        *,
        all_again: bool = False,
    ) -> None:
        """Record the latest listing. An entry that it lacks stays, marked as no longer listed."""
        fields = {"listed": False} | ({"final": False} if all_again else {})
        await self._entries.update_many(
            {"document_id": document_id}, {"$set": fields}, session=session
        )
        if files:
            await self._entries.bulk_write(
                [_upsert(document_id, file, {}) for file in files], session=session
            )

    async def point(
        self,
        document_id: str,
        file: v1.ListedFile,
        session: Session,
        *,
        key: str,
        checksums: Checksums,
        round_id: int,
        fetched_at: datetime,
        final: bool,
        damaged: bool,
    ) -> None:
        fields = {
            "object": key,
            "size": checksums.size,
            "sha256": checksums.sha256,
            "crc32": checksums.crc32,
            "round_id": round_id,
            "fetched_at": fetched_at,
            "final": final,
            "damaged": damaged,
        }
        await self._entries.bulk_write([_upsert(document_id, file, fields)], session=session)

    async def remove_all(self, document_id: str, session: Session) -> None:
        await self._entries.delete_many({"document_id": document_id}, session=session)

    async def files_that_differ(self, one: str, other: str, session: Session) -> int:
        """A file that changed counts once."""
        query = {"document_id": {"$in": [one, other]}, "object": EXISTS}
        fields = ["document_id", "source_file", "sha256"]
        files = defaultdict[str, list[str]](list)
        for entry in await find(self._entries, query, fields=fields, session=session):
            files[entry["source_file"]].append(entry["sha256"])
        return sum(len(sums) != 2 or sums[0] != sums[1] for sums in files.values())

    async def tally(self, document_id: str, round_id: int, session: Session) -> Tally:
        def count(*conditions: object) -> Record:
            return {"$sum": {"$cond": [{"$and": conditions}, 1, 0]}}

        not_final = {"$not": "$final"}
        damaged_name = {"$cond": [{"$and": ["$listed", "$damaged"]}, "$name", None]}
        sums = await aggregate(
            self._entries,
            {"$match": {"document_id": document_id}},
            {
                "$group": {
                    "_id": None,
                    "stored": count("$object"),
                    "size": {"$sum": "$size"},
                    "never_fetched": count("$listed", {"$not": "$object"}),
                    "listed": count("$listed"),
                    "damaged": {"$minN": {"input": damaged_name, "n": 5}},
                    "not_current": count("$listed", not_final, {"$ne": ["$round_id", round_id]}),
                }
            },
            {"$unset": "_id"},
            session=session,
        )
        return Tally(**sums[0]) if sums else Tally()


def entry_id_of(document_id: str, file: v1.ListedFile) -> str:
    return identity.entry_id(document_id, identity.source_file(file.ids))


def _upsert(document_id: str, file: v1.ListedFile, fields: Record) -> UpdateOne:
    named = {
        "document_id": document_id,
        "source_file": identity.source_file(file.ids),
        "ids": list(file.ids),
        "name": file.name,
        "listed": True,
    }
    return UpdateOne({"_id": entry_id_of(document_id, file)}, {"$set": named | fields}, upsert=True)
