"""Which task of USER_AI last asked for each unit.

A task is a rectangle of sites by days, and its reservations say which units of that are its own.
They are written with the task, so they hold before it is planned. A record has the days of one
site, kind, subtype and devType, so requests that overlap write to the same record and conflict.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from typing import NamedTuple

from pymongo import ReplaceOne

from datadownload import v1
from datadownload_services.runtime import logical_paths
from datadownload_services.runtime.stores.mongo import Collection, Record, Session, find

# The field of a task of USER_AI that identifies the request that made it.
FINGERPRINT = "fingerprint"
# Stands for a site's devices while the upstream has not named them.
ANY_DEVICE = ""


class Reservation(NamedTuple):
    task_id: str
    requested_at: datetime
    # The last task before that one in which the unit failed.
    failed_task_id: str


def day_number(text: str) -> int:
    """0 for a kind without days."""
    return date.fromisoformat(text).toordinal() if text else 0


def book_id(unit: v1.Unit) -> str:
    return logical_paths.join(unit.site, unit.kind, unit.sub_type, str(unit.dev_type))


class Book:
    """One record, opened at some days. It is stored as runs of days that share a reservation."""

    def __init__(self, id_: str, runs: Iterable[Record], days: range) -> None:
        self.id = id_
        self._by_device = defaultdict[str, dict[int, Reservation]](dict)
        self._other_runs: list[Record] = []
        for run in runs:
            first, last = run["first"], run["last"]
            inside = range(max(first, days.start), min(last + 1, days.stop))
            reservation = Reservation(*run["reservation"])
            self._by_device[run["device"]] |= dict.fromkeys(inside, reservation)
            if first < days.start:
                self._other_runs.append(run | {"last": min(last, days.start - 1)})
            if last >= days.stop:
                self._other_runs.append(run | {"first": max(first, days.stop)})

    def latest(self, device: str, day: int) -> Reservation | None:
        found = None
        for name, days in self._by_device.items():
            if (device in (name, ANY_DEVICE) or name == ANY_DEVICE) and day in days:
                found = max(found, days[day]) if found else days[day]
        return found

    def is_for(self, task_id: str, device: str, day: int) -> bool:
        held = (self._by_device.get(name, {}).get(day) for name in (device, ANY_DEVICE))
        return any(reservation and reservation.task_id == task_id for reservation in held)

    def reserve(self, device: str, day: int, reservation: Reservation) -> None:
        self._by_device[device][day] = reservation

    def record(self) -> Record:
        return {"_id": self.id, "runs": [*self._other_runs, *self._runs()]}

    def _runs(self) -> Iterator[Record]:
        for device, days in self._by_device.items():
            runs: list[Record] = []
            for day, reservation in sorted(days.items()):
                if runs and runs[-1]["last"] == day - 1 and runs[-1]["reservation"] == reservation:
                    runs[-1]["last"] = day
                else:
                    runs.append(
                        {"device": device, "first": day, "last": day, "reservation": reservation}
                    )
            yield from runs


class Reservations:
    def __init__(self, records: Collection) -> None:
        self._records = records

    async def open(
        self, units: Iterable[v1.Unit], days: range, session: Session | None = None
    ) -> dict[str, Book]:
        """By `book_id`, for every unit."""
        ids = list(set(map(book_id, units)))
        found = await find(self._records, {"_id": {"$in": ids}}, session=session)
        runs = {record["_id"]: record["runs"] for record in found}
        return await asyncio.to_thread(lambda: {i: Book(i, runs.get(i, ()), days) for i in ids})

    async def save(self, books: Iterable[Book], session: Session) -> None:
        writes = await asyncio.to_thread(
            lambda: [ReplaceOne({"_id": book.id}, book.record(), upsert=True) for book in books]
        )
        await self._records.bulk_write(writes, session=session)

    async def wanted_by(
        self, task: Record, documents: Sequence[v1.Document]
    ) -> Sequence[v1.Document]:
        """Of a page of a task's plan, what the task is for. A person's is for all of it."""
        if FINGERPRINT not in task or not documents:
            return documents
        days = [day_number(document.unit.date) for document in documents]
        books = await self.open((d.unit for d in documents), range(min(days), max(days) + 1))
        return [
            document
            for document, day in zip(documents, days, strict=True)
            if books[book_id(document.unit)].is_for(task["_id"], document.unit.device, day)
        ]
