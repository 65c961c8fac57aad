"""When each document was last deleted, so that copies of it in packages can be withdrawn."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, timedelta

from datadownload import v1
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.rpc.paging import MAX_PAGE_SIZE, Page
from datadownload_services.runtime.stores.mongo import Mongo
from datadownload_services.runtime.stores.queries import Collection, find, index


class Deletions:
    def __init__(self, records: Collection, clock: Clock, longest: float) -> None:
        self._records = records
        self._clock = clock
        self._longest = timedelta(seconds=longest)

    @classmethod
    async def open(cls, mongo: Mongo, clock: Clock, longest: float) -> "Deletions":
        return cls(await mongo.collection("Deletion", index("at", "at", "_id")), clock, longest)

    @asynccontextmanager
    async def recording(self, document_id: str) -> AsyncIterator[None]:
        """It is noted first, at the latest time it can end, in case the process dies."""
        await self._note(document_id, self._longest)
        try:
            yield
        finally:
            await self._note(document_id, timedelta())

    async def page(self, request: v1.ListDeletionsRequest) -> v1.ListDeletionsResponse:
        page = Page.of(request, MAX_PAGE_SIZE)
        query = {"at": {"$gte": request.since.ToDatetime(UTC)}, "_id": {"$gt": page.cursor}}
        found = await find(self._records, query, sort="_id", limit=page.probe)
        ids, token = page.cut([record["_id"] for record in found], str)
        return v1.ListDeletionsResponse(document_ids=ids, next_page_token=token)

    async def _note(self, document_id: str, ahead: timedelta) -> None:
        record = {"at": self._clock() + ahead}
        await self._records.replace_one({"_id": document_id}, record, upsert=True)
