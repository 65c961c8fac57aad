"""The stage that turns valid sites and days into items, a page of documents at a time."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from datetime import datetime

from datadownload import v1
from datadownload.v1 import stubs
from datadownload_services.kinds import identity
from datadownload_services.kinds.kind import Kind
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.stores.mongo import Collection, Record
from datadownload_services.task.changes import Changes
from datadownload_services.task.listed_files import ListedFiles
from datadownload_services.task.naming import item_path
from datadownload_services.task.owners import Owners, refusal
from datadownload_services.task.plan.jobs import Job, Step
from datadownload_services.task.plan.pacing import Pacing
from datadownload_services.task.request.orders import Orders
from datadownload_services.task.states import refresh_of
from datadownload_services.task.store.bindings import binding
from datadownload_services.task.store.items import ended_with, new_item
from datadownload_services.task.store.reservations import Reservations
from datadownload_services.task.store.site_lists import CHUNK_SIZE, read_chunk, valid_sites
from datadownload_services.trust.settling import is_reused

# Keeps a transaction small. A fetch worker binds the stored lists that are past this.
_MAX_LISTED_FILES = 5000

Entries = Mapping[str, Sequence[v1.Entry]]


class Planning:
    def __init__(
        self,
        orders: Orders,
        owners: Owners,
        documents: stubs.DocumentService,
        site_lists: Collection,
        reservations: Reservations,
        pacing: Pacing,
        clock: Clock,
    ) -> None:
        self._orders = orders
        self._owners = owners
        self._documents = documents
        self._site_lists = site_lists
        self._reservations = reservations
        self._pacing = pacing
        self._clock = clock

    async def step(self, task: Record, job: Job) -> Step:
        if not await self._pacing.may_plan(task):
            return Step(job, waits_for_room=True)
        order, with_days = self._orders.of_task(task), "error" not in task
        kinds = {choice.kind.name: choice.kind for choice in order.choices}
        sites = valid_sites(await read_chunk(self._site_lists, task["_id"], job.chunk))
        request = order.plan_request(sites, task["planned_at"], with_days=with_days)
        request.page_token = job.cursor
        page = await self._documents.plan(request)
        owner = await self._owners.rights(task["owner_id"], kinds.values())
        wanted = await self._reservations.wanted_by(task, page.documents)
        entries = await self._entries([d for d in wanted if is_reused(d, order.refresh)])
        planner = _Planner(task, owner, entries, self._clock())

        def plan() -> None:
            for document in wanted:
                planner.add(document, kinds[document.unit.kind])
            for site in sites if with_days and not job.cursor else ():
                for unit, problem in order.unsupported(site):
                    failed = problem.failed(planner.now) | {
                        "path": item_path(kinds[unit.kind], unit)
                    }
                    planner.changes.add_item(new_item(task["_id"], unit, **failed))

        await asyncio.to_thread(plan)
        if page.next_page_token:
            # The page is taken to end in the middle of its last site.
            position = [site.serial for site in sites].index(page.documents[-1].unit.site) + 0.5
            rest, of_chunk = replace(job, cursor=page.next_page_token), position / len(sites)
        elif job.chunk + 1 < task["chunk_count"]:
            rest, of_chunk = replace(job, chunk=job.chunk + 1, cursor=""), 1
        else:
            return Step(None, planner.changes, {"planned_share": 0})
        return Step(rest, planner.changes, {"planned_share": _share(task, job, of_chunk)})

    async def _entries(self, documents: Sequence[v1.Document]) -> Entries:
        request, room = v1.BatchListEntriesRequest(), _MAX_LISTED_FILES
        for document in documents:
            is_list = document.storage_type == v1.STORAGE_TYPE_FILE_LIST
            if is_list and 0 < document.file_count <= room:
                request.document_ids.append(document.id)
                room -= document.file_count
        entries = defaultdict[str, list[v1.Entry]](list)
        if request.document_ids:
            async with aclosing(self._documents.batch_list_entries(request)) as replies:
                async for reply in replies:
                    for entry in reply.entries:
                        entries[entry.document_id].append(entry)
        return entries


def _share(task: Record, job: Job, of_chunk: float) -> float:
    """Roughly how much of the task has been planned. 0 in a retry, which plans only some sites."""
    if job.first_chunk:
        return 0
    site_count: int = task["site_count"]
    before = job.chunk * CHUNK_SIZE
    return (before + of_chunk * min(CHUNK_SIZE, site_count - before)) / site_count


class _Planner:
    def __init__(self, task: Record, owner: v1.User, entries: Entries, now: datetime) -> None:
        self.changes = Changes()
        self.now = now
        self._task = task
        self._owner = owner
        self._entries = entries

    def add(self, document: v1.Document, kind: Kind) -> None:
        unit, is_list = document.unit, kind.storage == v1.STORAGE_TYPE_FILE_LIST
        path = item_path(kind, unit)
        # Until it has a revision, an item goes by the id that the day's lease has.
        day_id = identity.document_id(document.request_key)
        item = new_item(self._task["_id"], unit, document_id=day_id, path=path)
        if problem := refusal(kind, self._owner, unit):
            item |= problem.failed(self.now)
        elif document.id in self._entries:
            files = ListedFiles(item)
            files.meet(document, self._entries[document.id])
            item |= files.ending(document, self.now, reused=True)
            self.changes.include(files.take_changes())
        elif is_reused(document, refresh_of(self._task)) and (document.empty or not is_list):
            item |= ended_with(document, reused=True)
            if not document.empty:
                self.changes.bind(binding(item, document))
        else:
            item |= {"owner_id": self._task["owner_id"], "due_at": self.now}
        self.changes.add_item(item)
