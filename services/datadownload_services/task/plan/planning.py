"""The stage that turns valid sites and days into items, a page of documents at a time."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from datetime import datetime

from datadownload import v1
from datadownload.v1 import stubs
from datadownload_services.kinds import identity
from datadownload_services.kinds.kind import Kind
from datadownload_services.runtime.clock import Clock
from datadownload_services.task.changes import Changes
from datadownload_services.task.listed_files import ListedFiles
from datadownload_services.task.naming import item_path
from datadownload_services.task.owners import Owners, refusal
from datadownload_services.task.plan.jobs import Step
from datadownload_services.task.plan.pacing import Pacing
from datadownload_services.task.records import CHUNK_SIZE, Binding, Item, Job, Task
from datadownload_services.task.request.orders import Orders, is_in_service
from datadownload_services.task.states import ItemEvent
from datadownload_services.task.store.reservations import Reservations
from datadownload_services.task.store.tasks import Tasks
from datadownload_services.trust.settling import is_reused

# A page cannot step aside once it has begun, so a small task may have to wait for one.
_PAGE_SIZE = 250
# Keeps a transaction small. A fetch worker binds the stored lists that are past this.
_MAX_LISTED_FILES = 5000

Entries = Mapping[str, Sequence[v1.Entry]]


@dataclass(frozen=True, kw_only=True)
class Planning:
    orders: Orders
    owners: Owners
    documents: stubs.DocumentService
    bulk_documents: stubs.DocumentService
    tasks: Tasks
    reservations: Reservations
    pacing: Pacing
    clock: Clock

    async def step(self, task: Task, job: Job) -> Step:
        if not await self.pacing.may_plan(task):
            return Step(task, job, waits_for_room=True)
        order, with_days = self.orders.of_task(task), not task.error
        kinds = {choice.kind.name: choice.kind for choice in order.choices}
        sites = (await self.tasks.chunk(task.id, job.chunk)).sites
        assert task.planned_at
        request = order.plan_request(sites, task.planned_at, with_days=with_days)
        request.page_token = job.cursor
        request.page_size = max(_PAGE_SIZE, *(each.days_per_request for each in order.choices))
        page = await (self.documents if task.small else self.bulk_documents).plan(request)
        owner = await self.owners.rights(task)
        wanted = await self.reservations.wanted_by(task, page.documents)
        entries = await self._entries([d for d in wanted if is_reused(d, task.refresh.number)])
        planner = _Planner(task, owner, entries, self.clock())

        def plan() -> None:
            by_serial = {site.serial: site for site in sites}
            for document in wanted:
                planner.add(document, kinds[document.unit.kind], by_serial[document.unit.site])
            for site in sites if with_days and not job.cursor else ():
                for unit, problem in order.unsupported(site):
                    item = Item.new(task.id, unit, item_path(kinds[unit.kind], unit))
                    planner.changes.items.append((None, item.failed(problem, planner.now)))

        await asyncio.to_thread(plan)
        if page.next_page_token:
            # The page is taken to end in the middle of its last site.
            position = [site.serial for site in sites].index(page.documents[-1].unit.site) + 0.5
            rest, of_chunk = replace(job, cursor=page.next_page_token), position / len(sites)
        elif job.chunk + 1 < task.chunk_count:
            rest, of_chunk = replace(job, chunk=job.chunk + 1, cursor=""), 1
        else:
            return Step(replace(task, planned_share=0), None, planner.changes)
        return Step(replace(task, planned_share=_share(task, job, of_chunk)), rest, planner.changes)

    async def _entries(self, documents: Sequence[v1.Document]) -> Entries:
        request, room = v1.BatchListEntriesRequest(), _MAX_LISTED_FILES
        for document in documents:
            is_list = document.storage_type == v1.STORAGE_TYPE_FILE_LIST
            if is_list and 0 < document.file_count <= room:
                request.document_ids.append(document.id)
                room -= document.file_count
        entries = defaultdict[str, list[v1.Entry]](list)
        if request.document_ids:
            async with aclosing(self.documents.batch_list_entries(request)) as replies:
                async for reply in replies:
                    for entry in reply.entries:
                        entries[entry.document_id].append(entry)
        return entries


def _share(task: Task, job: Job, of_chunk: float) -> float:
    """Roughly how much of the task has been planned. 0 in a retry, which plans only some sites."""
    if job.first_chunk:
        return 0
    site_count, before = task.site_count, job.chunk * CHUNK_SIZE
    return (before + of_chunk * min(CHUNK_SIZE, site_count - before)) / site_count


class _Planner:
    def __init__(self, task: Task, owner: v1.User, entries: Entries, now: datetime) -> None:
        self.changes = Changes()
        self.now = now
        self._task = task
        self._owner = owner
        self._entries = entries

    def add(self, document: v1.Document, kind: Kind, site: v1.PlanSite) -> None:
        unit, is_list = document.unit, kind.storage == v1.STORAGE_TYPE_FILE_LIST
        # Until it has a revision, an item goes by the id that the day's lease has.
        day_id = identity.document_id(document.request_key)
        item = Item.new(self._task.id, unit, item_path(kind, unit), day_id)
        if problem := refusal(kind, self._owner, unit):
            item = item.failed(problem, self.now)
        elif not is_in_service(site, unit.date):
            item = replace(
                item.after(ItemEvent.FIND_NO_DATA, "out_of_service"), document_id="", final=True
            )
        elif document.id in self._entries:
            files = ListedFiles(item)
            files.meet(document, self._entries[document.id])
            item = files.ending(document, self.now, reused=True)
            self.changes.include(files.take_changes())
        elif is_reused(document, self._task.refresh.number) and (document.empty or not is_list):
            item = item.describing(document, reused=True).answered(document)
            if not document.empty:
                self.changes.bindings.append(Binding.of(item, document))
        else:
            item = replace(item, owner_id=self._task.owner_id, due_at=self.now)
        self.changes.items.append((None, item))
