"""Brings MongoDB up to date after a write to PostgreSQL, at once or after a crash."""

import asyncio
from collections.abc import Sequence
from functools import partial

from datadownload import v1
from datadownload_services.document.records import Stored, Target
from datadownload_services.document.store.artifacts import Artifacts
from datadownload_services.document.store.bodies import Bodies
from datadownload_services.document.store.catalogue import Catalogue
from datadownload_services.kinds.registry import Kinds
from datadownload_services.runtime.background import attempt
from datadownload_services.runtime.batcher import Batcher
from datadownload_services.runtime.work.outbox import Outbox

_SWEEP_BATCH = 500


class Mirror:
    def __init__(
        self,
        kinds: Kinds,
        bodies: Bodies,
        catalogue: Catalogue,
        artifacts: Artifacts,
        outbox: Outbox,
    ) -> None:
        self._kinds = kinds
        self._bodies = bodies
        self._catalogue = catalogue
        self._artifacts = artifacts
        self._outbox = outbox
        self._copy_one = Batcher(self._copy)

    async def follow(self, records: Sequence[Stored]) -> None:
        """The write stands whether or not this succeeds."""
        await asyncio.gather(*(attempt(partial(self._copy_one, record)) for record in records))

    async def sweep(self) -> None:
        if records := await self._bodies.unmirrored(_SWEEP_BATCH):
            await self._copy(records)

    async def _copy(self, records: list[Stored]) -> list[Stored]:
        documents = [(Target.stored_as(record, self._kinds), record) for record in records]
        await self._catalogue.mirror(documents)
        await self._artifacts.clear_before(
            [(record.id, record.generation) for record in records if record.generation > 1]
        )
        for record in records:
            if record.audit_event:
                await self._outbox.add(v1.Event.FromString(record.audit_event))
        await self._bodies.mark_mirrored(records)
        return records
