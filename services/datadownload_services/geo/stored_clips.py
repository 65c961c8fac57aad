"""Deletes the clips that no extract can use again."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from datadownload import v1
from datadownload.errors import NotFound
from datadownload.v1 import stubs
from datadownload_services.geodatabase.folder import SourceFolder
from datadownload_services.kinds import geo_extract
from datadownload_services.runtime.threads import in_thread


class StoredClips:
    def __init__(
        self,
        folder: SourceFolder,
        documents: stubs.DocumentService,
        file_requests: stubs.FileRequestService,
    ) -> None:
        self._folder = folder
        self._documents = documents
        self._file_requests = file_requests

    async def remove_all(self, dataset_id: str) -> None:
        await self._remove(dataset_id, lambda _: True)

    async def remove_outdated(self, dataset: v1.Dataset) -> None:
        version = await in_thread(partial(self._folder.version, dataset.source))
        await self._remove(dataset.id, lambda unit: not geo_extract.is_current(unit, version))

    async def _remove(self, dataset_id: str, is_useless: Callable[[v1.Unit], bool]) -> None:
        wanted = v1.DocumentFilter(kind=geo_extract.KIND.name, site=dataset_id)
        request = v1.ListRequest(filter=wanted)
        while True:
            page = await self._documents.list(request)
            for clip in page.documents:
                if is_useless(clip.unit):
                    with suppress(NotFound):
                        await self._file_requests.remove(v1.RemoveRequest(document_id=clip.id))
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token
