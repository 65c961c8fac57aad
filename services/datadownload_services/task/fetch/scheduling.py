"""What the workers take next, and when the items that wait fall due."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import timedelta

from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.stores.mongo import EXISTS, Collection, Record
from datadownload_services.runtime.work.capacity import Capacity
from datadownload_services.runtime.work.claims import Claims, held
from datadownload_services.runtime.work.queue import Queue
from datadownload_services.task.states import remaining_count
from datadownload_services.task.store.tasks import Tasks


def share_out(
    places: int, queues: Mapping[str, Sequence[str]], in_flight: Mapping[str, int]
) -> Counter[str]:
    """Give each place to the owner with the least in flight, whose tasks take turns.

    `queues` has each owner's task ids, the least recently served first, and so are the owners.
    """
    load = {owner: in_flight.get(owner, 0) for owner in queues}
    turns = {owner: itertools.cycle(task_ids) for owner, task_ids in queues.items()}
    shares = Counter[str]()
    for _ in range(places):
        owner = min(load, key=load.__getitem__)
        load[owner] += 1
        shares[next(turns[owner])] += 1
    return shares


def finishing(places: int, tasks: Mapping[str, Record]) -> Counter[str]:
    """Give places to the tasks that they would see to their end."""
    shares = Counter[str]()
    for task_id, task in tasks.items():
        remaining = remaining_count(task["counts"])
        if remaining <= places - shares.total():
            shares[task_id] = remaining
    return shares


async def take_jobs(claims: Claims, capacity: Capacity, places: int) -> list[Record]:
    """A plan worker keeps its last place for an owner who has none, since a step can be long."""
    if places > 1 or capacity.size == 1:
        return await claims.take_fairly(max(places - 1, 1))
    busy = await claims.in_flight("owner_id")
    return await claims.take({"owner_id": {"$nin": list(busy)}}, 1)


class Scheduler:
    def __init__(
        self,
        items: Collection,
        claims: Claims,
        tasks: Tasks,
        queue: Queue,
        capacity: Capacity,
        clock: Clock,
    ) -> None:
        self._capacity = capacity
        self._items = items
        self._claims = claims
        self._tasks = tasks
        self._queue = queue
        self._clock = clock
        self._turns = itertools.count(1)
        self._last_served: dict[str, int] = {}

    async def take(self, places: int) -> list[Record]:
        tasks = await self._tasks_with_due_items()
        served = self._last_served = {key: self._last_served.get(key, 0) for key in tasks}
        queues: dict[str, list[str]] = {}
        for task_id in sorted(tasks, key=lambda task_id: (served[task_id], task_id)):
            queues.setdefault(tasks[task_id]["owner_id"], []).append(task_id)
        if not queues:
            return []
        in_flight = await self._claims.in_flight("owner_id") if len(queues) > 1 else {}
        shares = share_out(places, queues, in_flight)
        shares.update(finishing(self._capacity.held_back, {key: tasks[key] for key in shares}))
        taken = []
        for task_id, share in shares.items():
            served[task_id] = next(self._turns)
            items = await self._claims.take({"task_id": task_id}, share)
            task = tasks[task_id]
            about = {"request_id": task["request_id"], "refresh": task.get("refresh", "")}
            about["claimed_at"] = self._clock()
            taken += [item | about for item in items]
        return taken

    async def wake_if_due(self) -> None:
        if await self._tasks_with_due_items():
            await self._queue.wake()

    async def postpone(self, item: Record, delay: float, why: str, fields: Record) -> None:
        """Hand an item back after a turn that ended in an orderly way."""
        due_at = self._clock() + timedelta(seconds=delay)
        await self._items.update_one(
            held(item),
            {
                "$set": {**fields, "due_at": due_at, "waiting": why},
                "$unset": {"claim": "", "lost_claims": ""},
            },
        )

    async def note_upload(self, item: Record, *, waiting: bool) -> None:
        why = "device_upload" if waiting else ""
        await self._items.update_one(held(item), {"$set": {"waiting": why}})

    async def wake_waiters(self, document_ids: Sequence[str]) -> None:
        waiters = {
            "document_id": {"$in": document_ids},
            "waiting": "other_fetch",
            "due_at": EXISTS,
            "claim": None,
        }
        update = {"$min": {"due_at": self._clock()}}
        if (await self._items.update_many(waiters, update, hint="document")).matched_count:
            await self._queue.wake()

    async def _tasks_with_due_items(self) -> dict[str, Record]:
        # The condition on task_id lets MongoDB skip through the index, one key for each task.
        ids = await self._items.distinct("task_id", {"task_id": {"$gt": ""}, **self._claims.due()})
        return {task["_id"]: task for task in await self._tasks.running_among(ids)} if ids else {}
