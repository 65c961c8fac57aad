"""What a package of a task holds: its files, then its items and its listed files that have none."""

from collections.abc import Container, Sequence
from typing import TypeVar

from datadownload import v1
from datadownload.errors import NotFound
from datadownload_services.runtime import logical_paths
from datadownload_services.runtime.rpc.paging import MAX_PAGE_SIZE, Page, make_token
from datadownload_services.task.records import Binding, FileAttempt, Item, key_of
from datadownload_services.task.store.bindings import Bindings
from datadownload_services.task.store.items import Items
from datadownload_services.task.views.messages import (
    attempt_message,
    document_message,
    item_message,
)
from datadownload_services.task.views.remarks import Remarks

Placed = TypeVar("Placed", Item, FileAttempt)


class Contents:
    """A cursor is a position and the last key sent. Positions count the chosen paths."""

    def __init__(self, bindings: Bindings, items: Items, remarks: Remarks) -> None:
        self._remarks = remarks
        self._bindings = bindings
        self._items = items

    async def page(self, request: v1.ListTaskContentsRequest) -> v1.ListTaskContentsResponse:
        page, reply = Page.of(request, MAX_PAGE_SIZE), v1.ListTaskContentsResponse()
        paths = logical_paths.outermost(request.paths) or [""]
        number, _, after = page.cursor.partition(":")
        position, chosen = int(number or 0), set(paths)
        while position < len(paths) + 2:
            room = page.size - len(reply.documents) - len(reply.gaps)
            found: Sequence[Binding | Item | FileAttempt]
            if position < len(paths):
                found = bound = await self._files(request.id, paths[position], after, room)
                reply.documents.extend(map(document_message, bound))
            elif position == len(paths):
                found = gaps = await self._items.gaps(request.id, after, room)
                items = list(map(item_message, _among(gaps, chosen)))
                # The files of a partial day say for themselves whether they were deleted.
                await self._remarks.update_items([item for item in items if not item.file_count])
                reply.gaps.extend(v1.Gap(item=item) for item in items)
            else:
                found = failed = await self._items.failed_attempts(request.id, after, room)
                reply.gaps.extend(await self._file_gaps(_among(failed, chosen)))
            if len(found) == room:
                reply.next_page_token = make_token(f"{position}:{key_of(found[-1].id)}")
                break
            position, after = position + 1, ""
        return reply

    async def _files(self, task_id: str, path: str, after: str, limit: int) -> list[Binding]:
        found = await self._bindings.within(task_id, path, after, limit)
        if path and not found and not after:
            raise NotFound(f"the task has no file or folder {path[:200]!r}")
        return found

    async def _file_gaps(self, attempts: Sequence[FileAttempt]) -> list[v1.Gap]:
        items = await self._items.by_id([a.item_id for a in attempts]) if attempts else {}
        return [
            v1.Gap(item=item_message(items[attempt.item_id]), file=attempt_message(attempt))
            for attempt in attempts
            if attempt.item_id in items
        ]


def _among(records: Sequence[Placed], chosen: Container[str]) -> list[Placed]:
    """Those whose files would be in a chosen folder. What was never planned belongs to its site."""
    return [
        record
        for record in records
        if "" in chosen
        or any(
            folder in chosen
            for folder in logical_paths.with_ancestors(record.path or key_of(record.id))
        )
    ]
