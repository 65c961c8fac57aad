"""Finds, writes and deletes documents, each in the store that is its authority."""

from collections.abc import AsyncIterator, Sequence
from functools import partial

from datadownload import v1
from datadownload_services.document.bodies import Bodies
from datadownload_services.document.catalogue import Catalogue
from datadownload_services.document.mirror import Mirror
from datadownload_services.document.records import Stored, Target, check_summary, existing
from datadownload_services.document.stored_files import StoredFiles
from datadownload_services.kinds import geo_extract
from datadownload_services.kinds.identity import is_document_id
from datadownload_services.kinds.registry import Kinds
from datadownload_services.runtime.batcher import Batcher
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.outbox import audit_entry
from datadownload_services.runtime.paging import Page
from datadownload_services.runtime.spool import Spool
from datadownload_services.runtime.threads import in_thread


class Documents:
    def __init__(
        self,
        kinds: Kinds,
        bodies: Bodies,
        catalogue: Catalogue,
        files: StoredFiles,
        mirror: Mirror,
        clock: Clock,
    ) -> None:
        self._kinds = kinds
        self._bodies = bodies
        self._catalogue = catalogue
        self._files = files
        self._mirror = mirror
        self._clock = clock
        self._find_by_id = Batcher(self._find_by_ids)

    async def find(self, units: Sequence[v1.Unit]) -> list[v1.Document]:
        targets = [Target.of(unit, self._kinds) for unit in units]
        records = await self._records(targets)
        return [target.describe(records.get(target.id)) for target in targets]

    async def stat(self, document_id: str) -> v1.Document:
        found = await self._find_by_id(document_id) if is_document_id(document_id) else None
        record = existing(found, document_id)
        return Target.stored_as(record, self._kinds).describe(record)

    async def page(self, wanted: v1.DocumentFilter, page: Page) -> tuple[list[v1.Document], str]:
        if wanted.kind not in ("", geo_extract.KIND.name):
            self._kinds.get(wanted.kind, "filter.kind")
        records, token = await self._catalogue.list(wanted, page)
        return [Target.stored_as(record, self._kinds).describe(record) for record in records], token

    async def begin_rounds(self, units: Sequence[v1.Unit]) -> list[v1.Round]:
        targets = [Target.of(unit, self._kinds) for unit in units]
        begun = await self._bodies.begin_rounds([t for t in targets if t.has_rows])
        begun |= await self._catalogue.begin_rounds([t for t in targets if not t.has_rows])
        frozen = await self._records([target for target in targets if target.id not in begun])
        return [
            v1.Round(id=begun[target.id]["fence"], document=target.describe(begun[target.id]))
            if target.id in begun
            else v1.Round(document=target.describe(frozen.get(target.id)))
            for target in targets
        ]

    async def put(self, header: v1.PutHeader, parts: AsyncIterator[v1.BodyPart]) -> v1.Document:
        target = Target.of(header.unit, self._kinds)
        if not target.has_rows:
            return target.describe(await self._files.put(target, header, parts))
        with Spool() as body:
            async for part in parts:
                await in_thread(partial(body.add, part, target.kind.count_rows(part)))
            check_summary(header.summary, body.digest.summary)
            record = await self._bodies.replace(target, header.round_id, body)
        await self._mirror.follow(record)
        return target.describe(record)

    async def delete(self, document_id: str, user: v1.User) -> None:
        target = Target.of((await self.stat(document_id)).unit, self._kinds)
        unit = target.unit
        what = " ".join(filter(None, (unit.kind, unit.site, unit.device, unit.sub_type, unit.date)))
        event = v1.Event(
            audit_entry=audit_entry(self._clock(), user, "document.delete", target.id, what)
        )
        if target.has_rows:
            await self._mirror.follow(await self._bodies.delete(target, event))
        else:
            await self._files.delete(target, event)

    async def _records(self, targets: Sequence[Target]) -> dict[str, Stored]:
        records = await self._bodies.find([t.id for t in targets if t.has_rows])
        return records | await self._catalogue.find([t.id for t in targets if not t.has_rows])

    async def _find_by_ids(self, ids: list[str]) -> list[Stored | None]:
        records = await self._bodies.find(ids)
        records |= await self._catalogue.find([id_ for id_ in ids if id_ not in records])
        return [records.get(id_) for id_ in ids]
