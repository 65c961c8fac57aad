"""How USER_AI's own requests fared. It follows reservations, so it reads no person's task."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence

from datadownload import v1
from datadownload_services.task.agents.states import NEVER_ASKED, Outcome
from datadownload_services.task.naming import item_key
from datadownload_services.task.records import Failure, Item, Task
from datadownload_services.task.reservations import Reservation, book_id, day_number
from datadownload_services.task.states import ACTIVE, WITH_FAILURES, ItemState, TaskState
from datadownload_services.task.store.items import Items
from datadownload_services.task.store.reservations import Reservations
from datadownload_services.task.store.tasks import Tasks

_ANYBODY = v1.User(admin=True)

# A unit's reservation, its item's key, and the key of its site's failed validation.
_Asked = tuple[Reservation, str, str]


class Outcomes:
    def __init__(self, tasks: Tasks, items: Items, reservations: Reservations) -> None:
        self._tasks = tasks
        self._items = items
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
        reservations = {each[0] for each in asked if each}
        ids = {id_ for each in reservations for id_ in (each.task_id, each.failed_task_id)}
        tasks = {task.id: task for task in await self._tasks.get_many(list(ids), _ANYBODY)}
        # An item that is pending with no failure says no more than one that is not planned yet.
        items = await self._items.tried_among(await asyncio.to_thread(_item_ids, asked, tasks))
        return await asyncio.to_thread(
            lambda: [_outcome(each, tasks, items) if each else NEVER_ASKED for each in asked]
        )


def plan_failure(task: Task) -> Failure:
    """Of a task that ended in error."""
    assert task.finished_at
    return Failure(at=task.finished_at, stage="plan", reason=task.error)


def _item_ids(asked: Sequence[_Asked | None], tasks: Mapping[str, Task]) -> list[str]:
    """The items of a task that ended with no failure need not be read."""
    telling = {
        id_ for id_, task in tasks.items() if task.state in ACTIVE or any(task.failures.values())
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


def _outcome(asked: _Asked, tasks: Mapping[str, Task], items: Mapping[str, Item]) -> Outcome:
    reservation, key, site_key = asked

    def fate_in(task_id: str) -> tuple[ItemState, Failure | None, Item | None]:
        if item := items.get(f"{task_id}/{key}") or items.get(f"{task_id}/{site_key}"):
            return item.state, item.failure, item
        if (task := tasks.get(task_id)) and task.state is TaskState.ERROR:
            return ItemState.FAILED, plan_failure(task), None
        return ItemState.PENDING, None, None

    task, (state, failure, item) = tasks.get(reservation.task_id), fate_in(reservation.task_id)
    active_as = task.fingerprint if task and task.state in ACTIVE else ""
    failed, pending = state in WITH_FAILURES, bool(active_as) and state is ItemState.PENDING
    # An attempt that failed before a later one succeeded is no failure of the request.
    if not failed and not (pending and failure):
        _, failure, item = fate_in(reservation.failed_task_id)
    return Outcome(reservation, active_as, pending, failed, failure, item if failure else None)
