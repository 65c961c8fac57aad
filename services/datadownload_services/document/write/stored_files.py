"""Writes documents that are files: upload to a new key, then switch the pointer atomically.

A frozen day is never written to. What a refresh fetches gathers as the draft of the next revision,
which is weighed against the current one when its last file has come.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, nullcontext
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

from datadownload import v1
from datadownload.errors import InvalidArgument
from datadownload_services.document.records import Stored, Target, check_summary, existing, refused
from datadownload_services.document.revisions import Content, Day
from datadownload_services.document.store.catalogue import Catalogue
from datadownload_services.document.store.entries import Entries, Entry, Tally, entry_id_of
from datadownload_services.kinds.registry import Kinds
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.objects.checksums import Checksums
from datadownload_services.runtime.objects.ledger import Ledger
from datadownload_services.runtime.objects.s3 import CHUNK_SIZE, ObjectMissing
from datadownload_services.runtime.objects.spool import BodyDigest
from datadownload_services.runtime.stores.mongo import Mongo, Session
from datadownload_services.runtime.threads import in_thread
from datadownload_services.runtime.work.outbox import Outbox
from datadownload_services.runtime.work.turns import Turns
from datadownload_services.trust import doubts, settling
from datadownload_services.trust.files import FileCheck, file_facts
from datadownload_services.trust.refusal import Refusal
from datadownload_services.trust.states import Event

# Each holds a few parts in memory. The others wait, on their senders' disks.
_LARGE_UPLOADS = 2
_DRAFT_ABANDONED_AFTER = timedelta(days=1)

Step = Callable[[Day, Session], Awaitable[None]]


@dataclass(frozen=True)
class _Upload:
    file: v1.ListedFile
    key: str
    checksums: Checksums
    is_damaged: bool
    is_sound: bool
    is_hollow: bool

    def spoils(self, entry: Entry) -> bool:
        """Whether it is broken or empty, while the stored file is whole and holds something."""
        size = self.checksums.size
        if entry.damaged or not entry.size:
            return False
        return self.is_damaged or ((self.is_hollow or not size) and size < entry.size)


@dataclass(frozen=True, kw_only=True)
class StoredFiles:
    kinds: Kinds
    mongo: Mongo
    catalogue: Catalogue
    entries: Entries
    objects: Ledger
    outbox: Outbox
    clock: Clock
    # How much of an archive is unpacked to see that it is whole.
    most_bytes: int
    large_uploads: Turns = field(default_factory=lambda: Turns(_LARGE_UPLOADS))

    async def put(
        self, target: Target, header: v1.PutHeader, parts: AsyncIterator[v1.BodyPart]
    ) -> Stored:
        if target.kind.daily:
            await self._judge_if_unjudged(target, header.rules)
        first = await anext(parts, None)
        told = list(first.doubts) if first else []
        is_list = target.kind.storage == v1.STORAGE_TYPE_FILE_LIST
        if first and first.HasField("file"):
            # No bytes is no data, unless a listing says that there is such a file.
            if header.summary.size or is_list:
                is_large = header.summary.size > CHUNK_SIZE
                async with self.large_uploads.taken() if is_large else nullcontext():
                    file = first.file if is_list else v1.ListedFile(name=first.file.name)
                    return await self._put_file(target, header, file, told, parts)
            first = None
        digest, files = BodyDigest(), list[v1.ListedFile]()
        while first:
            if not is_list or not first.HasField("listing"):
                raise InvalidArgument.of("part", f"is not one that {target.kind.name} can store")
            digest.add(first)
            files += first.listing.files
            first = await anext(parts, None)
        check_summary(header.summary, digest.summary)
        step = (
            partial(self._list, header, files)
            if is_list
            else partial(self._one, header, None, told=told)
        )
        return await self._change(target, step)

    async def check(self, target: Target, served: v1.ServedKind) -> Stored:
        """Judge the current revision again, and record what is found."""
        seen = (await self.catalogue.day(target)).current
        facts = doubts.refused_facts(served.refusal)
        if not served.refusal:
            facts = await self._examined(seen, served.rules)
        facts.doubts.extend(doubts.told_by_source(seen.standing.facts))

        async def record(day: Day, _: Session) -> None:
            if (day.current.id, day.current.generation) == (seen.id, seen.generation):
                day.record_facts(facts, served.rules)

        return await self._change(target, record)

    async def make_current(self, target: Target, record: Stored, audit_event: v1.Event) -> Stored:
        async def switch(day: Day, session: Session) -> None:
            existing(day.revision(record.revision), record.id)
            day.make_current(record.revision)
            await self.outbox.add(audit_event, session)

        return await self._change(target, switch, record.revision)

    async def delete(self, target: Target, record: Stored, audit_event: v1.Event) -> None:
        async def delete(day: Day, session: Session) -> None:
            await self._remove_files(record.id, session)
            await self._drop_draft(day, session)
            day.delete(record.revision)
            await self.outbox.add(audit_event, session)

        await self._change(target, delete, record.revision)

    async def sweep_drafts(self) -> None:
        """Of refreshes that failed."""
        limit = self.clock() - _DRAFT_ABANDONED_AFTER

        async def abandon(day: Day, session: Session) -> None:
            if day.first.drafted_at and day.first.drafted_at <= limit:
                await self._drop_draft(day, session)
                day.change(1, listed_round=0)

        for record in await self.catalogue.drafted_before(limit):
            await self._change(Target.stored_as(record, self.kinds), abandon)

    async def _put_file(
        self,
        target: Target,
        header: v1.PutHeader,
        file: v1.ListedFile,
        told: Sequence[v1.Doubt],
        parts: AsyncIterator[v1.BodyPart],
    ) -> Stored:
        check = FileCheck(file.name if target.kind.daily else "", header.rules, self.most_bytes)
        async with self.objects.upload(target.id) as upload:
            async for part in parts:
                await upload.write(chunk := part.chunk)
                if check.looks:
                    await in_thread(partial(check.add, chunk))
            try:
                is_damaged = check.is_damaged()
            except Refusal as refusal:
                raise refused(refusal) from None
            await upload.finish()
            sums = upload.checksums
            check_summary(header.summary, v1.BodySummary(size=sums.size, sha256=sums.sha256))
            await upload.confirm_size()
            is_one = target.kind.storage == v1.STORAGE_TYPE_FILE
            step = partial(self._one, told=told) if is_one else self._listed
            is_sound = not (is_damaged or told)
            uploaded = _Upload(file, upload.key, sums, is_damaged, is_sound, check.is_hollow)
            return await self._change(target, partial(step, header, uploaded))

    async def _one(
        self,
        header: v1.PutHeader,
        upload: _Upload | None,
        day: Day,
        session: Session,
        *,
        told: Sequence[v1.Doubt],
    ) -> None:
        """The body of a kind that is one file a day."""
        day.require_round(header.round_id)
        content, facts, held = Content(), v1.Facts(), day.current
        if upload:
            sums, name = upload.checksums, upload.file.name
            content = Content(file_count=1, file_name=name, size=sums.size, sha256=sums.sha256)
            facts = file_facts(1, [name] * upload.is_damaged, has_content=not upload.is_hollow)
        facts.doubts.extend(told)
        fetch = day.fetch(header.rules, facts)
        is_overwritten = day.may_overwrite(fetch)
        document_id = held.id if is_overwritten else day.next_id
        if not held.is_missing:
            await self._remove_files(document_id, session)
        if upload:
            await self._point(day, document_id, upload, session)
        if is_overwritten:
            is_same = held.sha256 == content.sha256
            day.overwrite(content, fetch.stored_over(held.standing, is_same=is_same))
        else:
            await self._weigh_draft(day, fetch, content, session)

    async def _list(
        self, header: v1.PutHeader, files: list[v1.ListedFile], day: Day, session: Session
    ) -> None:
        day.require_round(header.round_id)
        day.change(1, listed_round=header.round_id)
        if (held := day.current).is_sealed:
            await self._remove_files(day.next_id, session)
            await self.entries.relist(day.next_id, files, session)
        else:
            is_outdated = held.is_outdated(header.unit.source)
            await self.entries.relist(held.id, files, session, all_again=is_outdated)
            standing = settling.copied(held.standing)
            standing.checked_mapping = header.unit.source.mapping
            standing.ClearField("spoiled_entries")
            day.change(held.revision, standing=standing)
        await self._sum_up(header, day, session)

    async def _listed(
        self, header: v1.PutHeader, upload: _Upload, day: Day, session: Session
    ) -> None:
        day.require_round(header.round_id)
        held = day.current
        if held.is_missing or (held.is_sealed and day.first.listed_round != header.round_id):
            raise InvalidArgument.of("part", "a day's listing must come before its files")
        document_id = day.next_id if held.is_sealed else held.id
        old = await self.entries.get(document_id, entry_id_of(document_id, upload.file), session)
        stays = False
        if old and old.object:
            if not held.is_sealed and day.is_guarded(day.fetch(header.rules, v1.Facts())):
                stays = day.is_taken and upload.spoils(old)
                _note_spoiled(day, old.id, is_spoiled=stays and not old.final)
            if stays:
                await self.objects.publish(upload.key, session, subject=document_id)
            await self.objects.retire(upload.key if stays else old.object, session)
        if not stays:
            await self._point(day, document_id, upload, session)
        await self._sum_up(header, day, session)

    async def _sum_up(self, header: v1.PutHeader, day: Day, session: Session) -> None:
        held = day.current
        document_id = day.next_id if held.is_sealed else held.id
        tally = await self.entries.tally(document_id, header.round_id, session)
        content = Content(file_count=tally.stored, size=tally.size, partial=tally.never_fetched > 0)
        fetch = day.fetch(header.rules, file_facts(tally.stored, tally.damaged))
        # Files that are all final say nothing of others that a later listing would show.
        awaited = tally.not_current - len(held.standing.spoiled_entries)
        is_whole = day.first.listed_round == header.round_id and not awaited
        if not held.is_sealed:
            day.overwrite(content, _standing_of_list(fetch, held, tally) if is_whole else None)
        elif is_whole:
            await self._weigh_draft(day, fetch, content, session)
        else:
            day.change(1, drafted_at=self.clock())

    async def _weigh_draft(
        self, day: Day, fetch: settling.Fetch, content: Content, session: Session
    ) -> None:
        differ = partial(self.entries.files_that_differ, day.next_id, session=session)
        changed = await differ(day.current.id)
        repeats = bool(day.held_back and not await differ(day.held_back.id))
        if day.revise(fetch, content, changed, repeats=repeats, compare=settling.copied):
            day.change(1, drafted_at=None)
        else:
            await self._drop_draft(day, session)

    async def _point(self, day: Day, document_id: str, upload: _Upload, session: Session) -> None:
        target, began = day.target, day.first.round_began_at
        assert began
        verdict = settling.verdict_on_fetch(
            target.kind, target.unit, began, is_sound=upload.is_sound
        )
        await self.objects.publish(upload.key, session, subject=document_id)
        await self.entries.point(
            document_id,
            upload.file,
            session,
            key=upload.key,
            checksums=upload.checksums,
            round_id=day.first.fence,
            fetched_at=began,
            final=verdict is Event.SETTLE,
            damaged=upload.is_damaged,
        )

    async def _judge_if_unjudged(self, target: Target, rules: v1.DayRules) -> None:
        """A body that is older than the rules has to be read before it can be weighed."""
        first = (await self.catalogue.find([target.id])).get(target.id)
        if first and first.current_revision == 1 and not first.standing.HasField("facts"):
            is_guarded = first.is_sealed or target.kind.storage == v1.STORAGE_TYPE_FILE
            if is_guarded and not first.is_missing:
                await self.check(target, v1.ServedKind(rules=rules))

    async def _examined(self, record: Stored, rules: v1.DayRules) -> v1.Facts:
        """What today's rules find in the stored files."""
        count, damaged, has_content = 0, [], True
        async with aclosing(self.entries.of_documents([record.id])) as pages:
            stored = [entry async for page in pages for entry in page if entry.object]
        for entry in stored:
            count += bool(entry.size or entry.ids)
            check = FileCheck(entry.name, rules, self.most_bytes)
            if not (check.looks and count):
                continue
            try:
                async with aclosing(self.objects.read(entry.object, 0, entry.size)) as chunks:
                    async for chunk in chunks:
                        await in_thread(partial(check.add, chunk))
                damaged += [entry.name] * check.is_damaged()
                has_content = not check.is_hollow
            except Refusal as refusal:
                return doubts.refused_facts(str(refusal))
            except ObjectMissing:
                return doubts.refused_facts(f"{entry.name} is missing from the object store")
        is_one_file = count and not stored[0].ids
        return file_facts(count, damaged, has_content=bool(is_one_file) and has_content)

    async def _change(self, target: Target, step: Step, *revisions: int) -> Stored:
        async def steps(session: Session) -> Stored:
            day = await self.catalogue.day(target, revisions, session)
            await step(day, session)
            await self.catalogue.save(day, session)
            return day.current

        return await self.mongo.transaction(steps)

    async def _drop_draft(self, day: Day, session: Session) -> None:
        await self._remove_files(day.next_id, session)
        day.change(1, drafted_at=None)

    async def _remove_files(self, document_id: str, session: Session) -> None:
        await self.entries.remove_all(document_id, session)
        await self.objects.retire_all_of(document_id, session)


def _note_spoiled(day: Day, entry_id: str, *, is_spoiled: bool) -> None:
    standing = settling.copied(day.current.standing)
    others = [each for each in standing.spoiled_entries if each != entry_id]
    standing.spoiled_entries[:] = others + [entry_id] * is_spoiled
    day.change(day.current.revision, standing=standing)


def _standing_of_list(fetch: settling.Fetch, held: Stored, tally: Tally) -> v1.Standing:
    """Files that the upstream no longer lists, or no longer has whole, stay."""
    standing = fetch.stored_over(held.standing, is_same=held.standing.facts == fetch.facts)
    if spoiled := len(held.standing.spoiled_entries):
        whole = tally.listed - spoiled
        standing.vanished.CopyFrom(
            v1.Doubt(reason="vanished", rows=whole, expected_rows=tally.stored)
        )
    elif fetch.is_late:
        listed = v1.Facts(count=tally.listed)
        standing.vanished.CopyFrom(doubts.vanished(fetch.kind, fetch.facts, listed))
    return standing
