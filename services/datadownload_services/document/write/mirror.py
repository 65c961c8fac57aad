"""Brings MongoDB up to date after a write to PostgreSQL, at once or after a crash."""

from collections.abc import Sequence
from functools import partial

from datadownload import v1
from datadownload_services.document.records import Stored, Target
from datadownload_services.document.store.artifacts import Artifacts
from datadownload_services.document.store.bodies import Bodies
from datadownload_services.document.store.catalogue import Catalogue
from datadownload_services.kinds.registry import Kinds
from datadownload_services.runtime.background import attempt
from datadownload_services.runtime.batcher import batched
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
        self._copy_soon = batched(self._copy_together)

    async def follow(self, records: Sequence[Stored]) -> None:
        """The write stands whether or not this succeeds."""
        if records:
            await attempt(partial(self._copy_soon, records))

    async def sweep(self) -> None:
        if records := await self._bodies.unmirrored(_SWEEP_BATCH):
            await self._copy(records)

    async def _copy_together(self, writes: list[Sequence[Stored]]) -> None:
        await self._copy([record for records in writes for record in records])

    async def _copy(self, records: list[Stored]) -> None:
        documents = [(Target.stored_as(record, self._kinds), record) for record in records]
        await self._catalogue.mirror(documents)
        await self._artifacts.clear_before(
            [(record.id, record.generation) for record in records if record.generation > 1]
        )
        for record in records:
            if record.audit_event:
                await self._outbox.add(v1.Event.FromString(record.audit_event))
        await self._bodies.mark_mirrored(records)
