"""Reads a file through a task, which is what gives a user the right to it."""

from contextlib import aclosing

from datadownload import v1
from datadownload.errors import NotFound
from datadownload.v1 import stubs
from datadownload_services.runtime.objects.files import FileStream
from datadownload_services.task.store.bindings import Bindings
from datadownload_services.task.store.tasks import Tasks


class TaskFiles:
    def __init__(self, tasks: Tasks, bindings: Bindings, documents: stubs.DocumentService) -> None:
        self._tasks = tasks
        self._bindings = bindings
        self._documents = documents

    async def open(self, task_id: str, request: v1.OpenRequest, user: v1.User) -> FileStream:
        """A request for one of a list of files needs no document id."""
        request.document_id = await self._bound(task_id, request, user)
        async with aclosing(self._documents.open(request)) as chunks:
            async for chunk in chunks:
                yield chunk

    async def list_archive(
        self, task_id: str, request: v1.ListArchiveEntriesRequest, user: v1.User
    ) -> v1.ArchiveListing:
        await self._bound(task_id, request, user)
        return await self._documents.list_archive_entries(request)

    async def open_member(
        self, task_id: str, request: v1.OpenArchiveEntryRequest, user: v1.User
    ) -> FileStream:
        await self._bound(task_id, request, user)
        async with aclosing(self._documents.open_archive_entry(request)) as chunks:
            async for chunk in chunks:
                yield chunk

    async def _bound(
        self,
        task_id: str,
        file: v1.OpenRequest | v1.ListArchiveEntriesRequest | v1.OpenArchiveEntryRequest,
        user: v1.User,
    ) -> str:
        await self._tasks.get(task_id, user)
        file_id = file.entry_id or file.document_id
        document_id = await self._bindings.document_of(task_id, file_id)
        if document_id is None or file.document_id not in ("", document_id):
            raise NotFound(f"the task has no file {file_id[:64]!r}")
        return document_id
