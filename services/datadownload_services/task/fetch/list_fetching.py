"""Fetches a list of files: the listing, and then each file alone, bound as soon as it is stored."""

import asyncio
from contextlib import aclosing

from datadownload import v1
from datadownload.v1 import stubs
from datadownload_services.kinds.identity import source_file
from datadownload_services.kinds.kind import Kind
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.objects.spool import Spool
from datadownload_services.runtime.stores.mongo import Record
from datadownload_services.runtime.work.file_requests import HeldLease
from datadownload_services.sources.source import Invalid
from datadownload_services.task.fetch.downloads import Downloads
from datadownload_services.task.fetch.endings import Endings, one_more_attempt
from datadownload_services.task.fetch.results import Results
from datadownload_services.task.listed_files import ListedFiles
from datadownload_services.task.problems import problem_from
from datadownload_services.task.states import Problem
from datadownload_services.task.store.items import Items


class ListFetching:
    def __init__(
        self,
        items: Items,
        documents: stubs.DocumentService,
        downloads: Downloads,
        results: Results,
        endings: Endings,
        clock: Clock,
    ) -> None:
        self._items = items
        self._documents = documents
        self._downloads = downloads
        self._results = results
        self._endings = endings
        self._clock = clock

    async def reuse(self, item: Record, document: v1.Document) -> None:
        await self._bind_all(item, document, reused=not item.get("attempts"))

    async def fetch(self, item: Record, kind: Kind, lease: HeldLease) -> None:
        async with self._downloads.spooled(item, kind, lease.unit) as listing:
            document = await lease.commit(listing, keep=True)
            listed = await asyncio.to_thread(_listed, listing)
        if lease.is_revising:
            # The files are weighed together, so the first failure fails the whole refresh.
            for file in listed.values():
                document = await self._fetch_file(item, kind, lease, file)
            await lease.free()
            await self._bind_all(item | one_more_attempt(item), document, reused=False)
            return
        files = ListedFiles(item, await self._items.attempts_of(item))
        to_retry: list[Problem] = []
        for attempt in files.meet(document, await self._entries(document), listed):
            await self._results.advance(item, files.progress(), files.take_changes())
            file = v1.ListedFile(ids=attempt["ids"], name=attempt["name"])
            try:
                document = await self._fetch_file(item, kind, lease, file)
            except Exception as error:
                problem = problem_from(error)
                if will_retry := self._endings.may_retry(item, problem):
                    to_retry.append(problem)
                files.fail(attempt, problem, self._clock(), for_good=not will_retry)
            else:
                files.succeed(attempt, document)
        await lease.free()
        if to_retry:
            await self._results.advance(item, files.progress(), files.take_changes())
            await self._endings.attempt_failed(item, max(to_retry, key=lambda p: p.retry_after))
        else:
            fields = files.ending(document, self._clock(), reused=False) | one_more_attempt(item)
            await self._results.finish(item, fields, files.take_changes())

    async def _bind_all(self, item: Record, document: v1.Document, *, reused: bool) -> None:
        files = ListedFiles(item, await self._items.attempts_of(item))
        files.meet(document, await self._entries(document))
        fields = files.ending(document, self._clock(), reused=reused)
        fields["attempts"] = item.get("attempts", 0)
        await self._results.finish(item, fields, files.take_changes())

    async def _fetch_file(
        self, item: Record, kind: Kind, lease: HeldLease, file: v1.ListedFile
    ) -> v1.Document:
        async with self._downloads.spooled(item, kind, lease.unit, file) as body:
            if body.is_empty:
                raise Invalid("the upstream lists the file, but has no data for it")
            return await lease.commit(body, keep=True)

    async def _entries(self, document: v1.Document) -> list[v1.Entry]:
        if document.empty:
            return []
        request = v1.BatchListEntriesRequest(document_ids=[document.id])
        async with aclosing(self._documents.batch_list_entries(request)) as replies:
            return [entry async for reply in replies for entry in reply.entries]


def _listed(listing: Spool) -> dict[str, v1.ListedFile]:
    return {source_file(file.ids): file for part in listing.parts() for file in part.listing.files}
