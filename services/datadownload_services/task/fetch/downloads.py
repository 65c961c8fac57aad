"""Takes a body from its source to a spool on disk."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, nullcontext
from functools import partial

from datadownload import v1
from datadownload_services.kinds.kind import Kind
from datadownload_services.runtime.background import attempt
from datadownload_services.runtime.objects.spool import Spool
from datadownload_services.runtime.stores.mongo import Record
from datadownload_services.runtime.threads import in_thread
from datadownload_services.runtime.work.capacity import Capacity
from datadownload_services.runtime.work.turns import Turns
from datadownload_services.sources.registry import Sources
from datadownload_services.sources.source import Invalid
from datadownload_services.task.fetch.results import Results
from datadownload_services.task.fetch.scheduling import Scheduler

# How many of one task's items may wait for devices without taking up the worker's places.
_MAX_UPLOADS = 128


class Downloads:
    def __init__(
        self,
        sources: Sources,
        results: Results,
        scheduler: Scheduler,
        capacity: Capacity,
    ) -> None:
        self._sources = sources
        self._results = results
        self._scheduler = scheduler
        self._capacity = capacity
        # Items queue for a source here rather than inside it, where a cancel could not stop them.
        self._turns = {
            name: Turns(source.settings.max_concurrent_requests)
            for name, source in sources.by_name.items()
        }
        self._uploads = Counter[str]()

    @asynccontextmanager
    async def spooled(
        self, item: Record, kind: Kind, unit: v1.Unit, file: v1.ListedFile | None = None
    ) -> AsyncIterator[Spool]:
        """The unit's body or listing, or one listed file."""
        source = self._sources.of(kind)
        if refusal := await self._sources.refusal(kind):
            raise Invalid(refusal)
        with Spool() as body:
            async with AsyncExitStack() as turn:
                await turn.enter_async_context(self._turns[source.identity.name].taken())
                await self._results.check_wanted(item)
                uploading = partial(self._uploading, item, turn)
                async with aclosing(
                    source.fetch_listed(kind, unit, file, uploading)
                    if file
                    else source.fetch(kind, unit, uploading)
                ) as parts:
                    async for part in parts:
                        await in_thread(partial(body.add, part, kind.count_rows(part)))
            yield body

    @asynccontextmanager
    async def _uploading(self, item: Record, turn: AsyncExitStack) -> AsyncIterator[None]:
        await turn.aclose()
        await attempt(partial(self._scheduler.note_upload, item, waiting=True))
        task = Counter([item["task_id"]])
        self._uploads += task
        try:
            may_lend = self._uploads[item["task_id"]] <= _MAX_UPLOADS
            with self._capacity.lent() if may_lend else nullcontext():
                yield
        finally:
            self._uploads -= task
        await attempt(partial(self._scheduler.note_upload, item, waiting=False))
