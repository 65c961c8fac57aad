"""How USER_AI's own requests fared. It follows reservations, so it reads no person's task."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence

from datadownload import v1
from datadownload_services.runtime.stores.mongo import EXISTS, Record, find
from datadownload_services.task.agents.states import NEVER_ASKED, Outcome
from datadownload_services.task.naming import item_key
from datadownload_services.task.states import ACTIVE, DELETED
from datadownload_services.task.store.reservations import (
    FINGERPRINT,
    Reservation,
    Reservations,
    book_id,
    day_number,
)
from datadownload_services.task.store.schema import Schema

_TASK_FIELDS = ("state", "failures", "error", "finished_at", FINGERPRINT)
_ITEM_FIELDS = ("state", "failure", "failed_file_count")
# An item that is pending with no failure says no more than one that is not planned yet.
_TELLING = {"$or": [{"state": {"$ne": "pending"}}, {"failure": EXISTS}]}

# A unit's reservation, its item's key, and the key of its site's failed validation.
_Asked = tuple[Reservation, str, str]


class Outcomes:
    def __init__(self, schema: Schema, reservations: Reservations) -> None:
        self._schema = schema
        self._reservations = reservations

    async def of(self, series: Sequence[v1.SurveySeries]) -> list[Outcome]:
        """For each day, in order.

        Read these before the documents. The other way round, a fetch that ends in between would
        look neither stored nor under way.
        """
        ends = [day_number(each.dates[end]) for each in series for end in (0, -1)]
        days = range(min(ends), max(ends) + 1)
        books = await self._reservations.open((each.unit for each in series), days)

        def look_up() -> Iterator[_Asked | None]:
            for each in series:
                unit, book = each.unit, books[book_id(each.unit)]
                stem, site = item_key(unit), item_key(v1.Unit(site=unit.site))
                for date in each.dates:
                    reservation = book.latest(unit.device, day_number(date))
                    yield reservation and (reservation, stem + date, site)

        asked = await asyncio.to_thread(lambda: list(look_up()))
        tasks = await self._tasks({each[0] for each in asked if each})
        ids = await asyncio.to_thread(_item_ids, asked, tasks)
        query = {"_id": {"$in": ids}, **_TELLING}
        found = await find(self._schema.items, query, fields=_ITEM_FIELDS, hint="_id_")
        items = {item["_id"]: item for item in found}
        return await asyncio.to_thread(
            lambda: [_outcome(each, tasks, items) if each else NEVER_ASKED for each in asked]
        )

    async def _tasks(self, reservations: set[Reservation]) -> dict[str, Record]:
        ids = {id_ for each in reservations for id_ in (each.task_id, each.failed_task_id)}
        query = {"_id": {"$in": list(ids)}, "state": {"$ne": DELETED}}
        found = await find(self._schema.tasks, query, fields=_TASK_FIELDS, hint="_id_")
        return {task["_id"]: task for task in found}


def _item_ids(asked: Sequence[_Asked | None], tasks: Mapping[str, Record]) -> list[str]:
    """The items of a task that ended with no failure need not be read."""
    telling = {
        id_
        for id_, task in tasks.items()
        if task["state"] in ACTIVE or any(task.get("failures", {}).values())
    }
    return list(
        {
            f"{task_id}/{key}"
            for reservation, *keys in filter(None, asked)
            for task_id in (reservation.task_id, reservation.failed_task_id)
            if task_id in telling
            for key in keys
        }
    )


def _outcome(asked: _Asked, tasks: Mapping[str, Record], items: Mapping[str, Record]) -> Outcome:
    reservation, key, site_key = asked

    def item_in(task_id: str) -> Record:
        item = items.get(f"{task_id}/{key}") or items.get(f"{task_id}/{site_key}")
        if not item and (task := tasks.get(task_id)) and task["state"] == "error":
            failure = {"stage": "plan", "reason": task["error"], "at": task["finished_at"]}
            return {"state": "failed", "failure": failure}
        return item or {"state": "pending"}

    task, item = tasks.get(reservation.task_id), item_in(reservation.task_id)
    active_as = task[FINGERPRINT] if task and task["state"] in ACTIVE else ""
    failed, pending = item["state"] in ("failed", "partial"), item["state"] == "pending"
    # An attempt that failed before a later one succeeded is no failure of the request.
    if not failed and not (active_as and pending and "failure" in item):
        item = item_in(reservation.failed_task_id)
    failed_item = item if "failure" in item else None
    return Outcome(reservation, active_as, bool(active_as) and pending, failed, failed_item)
