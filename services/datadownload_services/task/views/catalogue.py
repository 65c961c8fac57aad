"""The part of the admin's catalogue that needs to know about tasks or sources."""

from collections.abc import Mapping, Sequence

from datadownload import v1
from datadownload.errors import FailedPrecondition, InvalidArgument, NotFound
from datadownload.v1 import stubs
from datadownload_services.runtime.rpc.paging import MAX_PAGE_SIZE
from datadownload_services.sources.registry import Sources
from datadownload_services.task.store.items import Items
from datadownload_services.task.store.tasks import Tasks

# Few enough that their deletion ends well within a call's deadline.
_PURGE_PAGE = 100


class Catalogue:
    def __init__(
        self,
        tasks: Tasks,
        items: Items,
        documents: stubs.DocumentService,
        file_requests: stubs.FileRequestService,
        sources: Sources,
        served: Mapping[str, v1.ServedKind],
    ) -> None:
        self._sources = sources
        self._served = served
        self._tasks = tasks
        self._items = items
        self._documents = documents
        self._file_requests = file_requests

    async def check(self, request: v1.CheckDocumentsRequest) -> v1.CheckResult:
        check = v1.CheckRequest(
            filter=request.filter, kinds=self._served, page_token=request.page_token
        )
        for kind in self._sources.offered:
            check.kinds[kind.name].refusal = await self._sources.refusal(kind)
        return await self._documents.check(check)

    async def delete(self, document_id: str, *, force: bool) -> None:
        await self._documents.stat(v1.StatRequest(document_id=document_id))
        if not force and await self._in_use([document_id]):
            raise FailedPrecondition(
                "tasks refer to the document; delete them first, or force the deletion",
                reason="DOCUMENT_IN_USE",
            )
        await self._file_requests.remove(v1.RemoveRequest(document_id=document_id))

    async def purge(self, request: v1.PurgeDocumentsRequest) -> v1.PurgeDocumentsResponse:
        if not request.filter.ListFields() and not request.everything:
            raise InvalidArgument.of("filter", "is empty; set `everything` to delete all documents")
        listing = await self._documents.list(
            v1.ListRequest(
                filter=request.filter,
                page_size=MAX_PAGE_SIZE if request.validate_only else _PURGE_PAGE,
                page_token=request.page_token,
            )
        )
        ids = {document.id for document in listing.documents}
        in_use = set() if request.force else await self._in_use(list(ids))
        reply = v1.PurgeDocumentsResponse(
            in_use_count=len(in_use), next_page_token=listing.next_page_token
        )
        for document_id in ids - in_use:
            try:
                if not request.validate_only:
                    await self._file_requests.remove(v1.RemoveRequest(document_id=document_id))
                reply.deleted_count += 1
            except FailedPrecondition:
                reply.fetching_count += 1
            except NotFound:
                continue
        return reply

    async def _in_use(self, document_ids: Sequence[str]) -> set[str]:
        return await self._items.referred_to(document_ids, await self._tasks.being_deleted())
