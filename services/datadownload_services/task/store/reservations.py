"""The books of USER_AI's reservations."""

import asyncio
from collections.abc import Iterable, Sequence

from pymongo import ReplaceOne

from datadownload import v1
from datadownload_services.runtime.stores.queries import Record, Session, find
from datadownload_services.task.records import Task
from datadownload_services.task.reservations import Book, Days, Reservation, book_id, day_number
from datadownload_services.task.store.schema import Schema


class Reservations:
    def __init__(self, schema: Schema) -> None:
        self._records = schema.reservations

    async def open(
        self, units: Iterable[v1.Unit], days: range, session: Session | None = None
    ) -> dict[str, Book]:
        """By `book_id`, for every unit."""
        ids = list(set(map(book_id, units)))
        found = await find(self._records, {"_id": {"$in": ids}}, session=session)
        runs = {record["_id"]: record["runs"] for record in found}
        return await asyncio.to_thread(
            lambda: {i: Book(i, map(_days, runs.get(i, ())), days) for i in ids}
        )

    async def save(self, books: Iterable[Book], session: Session) -> None:
        writes = await asyncio.to_thread(
            lambda: [
                ReplaceOne({"_id": book.id}, {"runs": list(map(vars, book.runs()))}, upsert=True)
                for book in books
            ]
        )
        await self._records.bulk_write(writes, session=session)

    async def wanted_by(
        self, task: Task, documents: Sequence[v1.Document]
    ) -> Sequence[v1.Document]:
        """Of a page of a task's plan, what the task is for. A person's is for all of it."""
        if not task.fingerprint or not documents:
            return documents
        days = [day_number(document.unit.date) for document in documents]
        books = await self.open((d.unit for d in documents), range(min(days), max(days) + 1))
        return [
            document
            for document, day in zip(documents, days, strict=True)
            if books[book_id(document.unit)].is_for(task.id, document.unit.device, day)
        ]


def _days(run: Record) -> Days:
    return Days(run["device"], run["first"], run["last"], Reservation(*run["reservation"]))
