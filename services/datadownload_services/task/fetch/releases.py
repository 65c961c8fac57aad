"""Wakes the items that wait for someone else's fetch as soon as it has ended."""

import asyncio
from contextlib import aclosing
from weakref import WeakValueDictionary

from datadownload import v1
from datadownload.v1 import stubs
from datadownload_services.task.fetch.scheduling import Scheduler


class Releases:
    def __init__(self, service: stubs.FileRequestService, scheduler: Scheduler) -> None:
        self._service = service
        self._scheduler = scheduler
        self._watched = WeakValueDictionary[str, asyncio.Event]()

    def watch(self, document_id: str) -> asyncio.Event:
        """Set by the next release, which may come before a deferral has been recorded."""
        return self._watched.setdefault(document_id, asyncio.Event())

    async def follow(self) -> None:
        async with aclosing(self._service.watch_releases(v1.WatchReleasesRequest())) as replies:
            async for reply in replies:
                for document_id in reply.document_ids:
                    if released := self._watched.pop(document_id, None):
                        released.set()
                await self.wake(reply.document_ids[:])

    async def wake(self, document_ids: list[str]) -> None:
        await self._scheduler.wake_waiters(document_ids)
