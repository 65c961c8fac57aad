"""Writes documents that are files: upload to a new key, then switch the pointer atomically."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import nullcontext

from datadownload import v1
from datadownload.errors import InvalidArgument
from datadownload_services.document.catalogue import Catalogue
from datadownload_services.document.entries import Entries, entry_id_of
from datadownload_services.document.records import Stored, Target, check_summary, writable
from datadownload_services.runtime.ledger import Ledger
from datadownload_services.runtime.mongo import Mongo, Record, Session
from datadownload_services.runtime.outbox import Outbox
from datadownload_services.runtime.s3 import CHUNK_SIZE
from datadownload_services.runtime.spool import BodyDigest
from datadownload_services.runtime.turns import Turns

# Changes the entries, given the document's record, and returns further fields for that record.
Change = Callable[[Stored, Session], Awaitable[Record]]

# Each holds a few parts in memory. The others wait, on their senders' disks.
_LARGE_UPLOADS = 2


class StoredFiles:
    def __init__(
        self, mongo: Mongo, catalogue: Catalogue, entries: Entries, objects: Ledger, outbox: Outbox
    ) -> None:
        self._mongo = mongo
        self._catalogue = catalogue
        self._entries = entries
        self._objects = objects
        self._outbox = outbox
        self._large_uploads = Turns(_LARGE_UPLOADS)

    async def put(
        self, target: Target, header: v1.PutHeader, parts: AsyncIterator[v1.BodyPart]
    ) -> Stored:
        first = await anext(parts, None)
        if first and first.HasField("file"):
            is_large = header.summary.size > CHUNK_SIZE
            async with self._large_uploads.taken() if is_large else nullcontext():
                return await self._put_file(target, header, first.file, parts)
        digest, files = BodyDigest(), list[v1.ListedFile]()
        while first:
            if target.kind.storage != v1.STORAGE_TYPE_FILE_LIST or not first.HasField("listing"):
                raise InvalidArgument.of("part", f"is not one that {target.kind.name} can store")
            digest.add(first)
            files += first.listing.files
            first = await anext(parts, None)
        check_summary(header.summary, digest.summary)

        async def change(before: Stored, session: Session) -> Record:
            if target.kind.storage == v1.STORAGE_TYPE_FILE_LIST:
                await self._entries.relist(target.id, files, session)
            else:
                await self._remove_files(target, session)
            return {"file_name": "", "sha256": "", **_listed_in(before)}

        return await self._commit(target, header.round_id, change)

    async def delete(self, target: Target, audit_event: v1.Event) -> None:
        async def steps(session: Session) -> None:
            before = (await self._catalogue.find([target.id], session))[target.id]
            await self._remove_files(target, session)
            await self._catalogue.update(
                target,
                before,
                session,
                state="missing",
                fence=before["fence"] + 1,
                **dict.fromkeys(("round_id", "file_count", "size"), 0),
                **dict.fromkeys(("file_name", "sha256"), ""),
                partial=False,
                source_fetched_at=None,
                listing=None,
            )
            await self._outbox.add(audit_event, session)

        await self._mongo.transaction(steps)

    async def _put_file(
        self,
        target: Target,
        header: v1.PutHeader,
        file: v1.ListedFile,
        parts: AsyncIterator[v1.BodyPart],
    ) -> Stored:
        alone = target.kind.storage == v1.STORAGE_TYPE_FILE
        if alone:
            file = v1.ListedFile(name=file.name)
        async with self._objects.upload(target.id) as upload:
            async for part in parts:
                await upload.write(part.chunk)
            await upload.finish()
            sums = upload.checksums
            check_summary(header.summary, v1.BodySummary(size=sums.size, sha256=sums.sha256))
            await upload.confirm_size()

            async def change(before: Stored, session: Session) -> Record:
                old = await self._entries.get(target.id, entry_id_of(target.id, file), session)
                if old and "object" in old:
                    await self._objects.retire({"_id": old["object"]}, session)
                await self._objects.publish(upload.key, session)
                began = before["round_began_at"]
                await self._entries.point(
                    target.id,
                    file,
                    session,
                    key=upload.key,
                    checksums=sums,
                    round_id=header.round_id,
                    fetched_at=began,
                    final=target.kind.state_after_fetch(target.unit, began) == "frozen",
                )
                if not alone:
                    return {}
                return {"file_name": file.name, "sha256": sums.sha256, **_listed_in(before)}

            return await self._commit(target, header.round_id, change)

    async def _commit(self, target: Target, round_id: int, change: Change) -> Stored:
        async def steps(session: Session) -> Stored:
            found = await self._catalogue.find([target.id], session)
            before = writable(found.get(target.id), round_id)
            fields = await change(before, session)
            tally = await self._entries.tally(target.id, round_id, session)
            # Files that are all final say nothing of others that a later listing would show.
            listing = fields.get("listing") or before.get("listing")
            if listing is None:
                raise InvalidArgument.of("part", "a day's listing must come before its files")
            state = target.kind.state_after_fetch(target.unit, listing["fetched_at"])
            if listing["round_id"] == round_id and not tally.not_current:
                fields["round_id"] = round_id
            return await self._catalogue.update(
                target,
                before,
                session,
                state="mutable" if state == "frozen" and tally.not_final else state,
                partial=tally.never_fetched > 0,
                file_count=tally.stored,
                size=tally.size,
                source_fetched_at=before["round_began_at"],
                **fields,
            )

        return await self._mongo.transaction(steps)

    async def _remove_files(self, target: Target, session: Session) -> None:
        await self._entries.remove_all(target.id, session)
        await self._objects.retire({"subject": target.id}, session)


def _listed_in(record: Stored) -> Record:
    """Note that the current round has found out which files there are."""
    return {"listing": {"round_id": record["fence"], "fetched_at": record["round_began_at"]}}
