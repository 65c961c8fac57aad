"""Writes documents that are rows: judge the body, then store it in one transaction."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import partial

from datadownload import v1
from datadownload.errors import InvalidArgument
from datadownload_services.document.records import Stored, Target, check_summary, existing, refused
from datadownload_services.document.revisions import Content
from datadownload_services.document.series import Series
from datadownload_services.document.store.bodies import Bodies, Snapshot, Write
from datadownload_services.document.store.loading import Loading
from datadownload_services.document.write.mirror import Mirror
from datadownload_services.kinds.tables import Field
from datadownload_services.runtime.objects.spool import Spool
from datadownload_services.runtime.threads import in_thread
from datadownload_services.trust.body import JudgedBody, RowsCheck
from datadownload_services.trust.columns import Columns
from datadownload_services.trust.doubts import refused_facts
from datadownload_services.trust.refusal import Refusal


class StoredRows:
    def __init__(self, bodies: Bodies, mirror: Mirror) -> None:
        self._bodies = bodies
        self._mirror = mirror
        self._loading = Loading()

    async def put(
        self, target: Target, header: v1.PutHeader, parts: AsyncIterator[v1.BodyPart]
    ) -> Stored:
        check = RowsCheck(target.kind, target.unit, header.rules)

        def take(part: v1.BodyPart) -> None:
            if (name := str(part.WhichOneof("part"))) not in check.columns:
                raise InvalidArgument.of("part", f"{target.kind.name} has no {name}")
            body.add(part, target.kind.count_rows(part))
            check.columns[name].add_part(part)

        with Spool() as body:
            async for part in parts:
                await in_thread(partial(take, part))
            check_summary(header.summary, body.digest.summary)
            try:
                judged = await in_thread(check.finish)
            except Refusal as refusal:
                raise refused(refusal) from None
            async with self._bodies.writing(target) as write:
                series = await self._store(write, header, body, judged)
                changed = await write.save(series.judged_beside(write.day.current, may_thaw=True))
        await self._mirror.follow(changed)
        return write.day.current

    async def check(self, target: Target, served: v1.ServedKind) -> Stored:
        """Judge the current revision again, and record what is found."""
        async with self._bodies.snapshot(target.id) as snapshot:
            current_id = target.id_of(snapshot.record.current_revision)
        async with self._bodies.snapshot(current_id) as snapshot:
            seen = existing(snapshot.record, current_id)
            facts = await _examined(target, snapshot, served.rules, served.refusal)
        async with self._bodies.writing(target) as write:
            day = write.day
            # A body that has come meanwhile was judged as it came.
            if (day.current.id, day.current.generation) != (seen.id, seen.generation):
                return day.current
            series = await write.series()
            day.record_facts(facts, served.rules, series.compare)
            changed = await write.save(series.judged_beside(day.current, may_thaw=False))
        await self._mirror.follow(changed)
        return day.current

    async def make_current(self, target: Target, record: Stored, audit_event: v1.Event) -> Stored:
        async with self._bodies.writing(target, record.revision) as write:
            existing(write.day.revision(record.revision), record.id)
            series = await write.series()
            write.day.make_current(record.revision, audit_event.SerializeToString())
            changed = await write.save(series.judged_beside(write.day.current, may_thaw=False))
        await self._mirror.follow(changed)
        return write.day.current

    async def delete(self, target: Target, record: Stored, audit_event: v1.Event) -> None:
        async with self._bodies.writing(target, record.revision) as write:
            await write.delete_rows(record.id)
            # Or a neighbour that is being stored could write the old state back.
            await write.series()
            write.day.delete(record.revision, audit_event.SerializeToString())
            changed = await write.save()
        await self._mirror.follow(changed)

    async def _store(
        self, write: Write, header: v1.PutHeader, body: Spool, judged: JudgedBody
    ) -> Series:
        day, summary = write.day, header.summary
        day.require_round(header.round_id)
        fetch, held = day.fetch(header.rules, judged.facts), day.current
        content = Content(row_count=judged.row_count, size=summary.size, sha256=summary.sha256)
        load = partial(self._loading.load, write.connection, day.target.kind)
        is_known = held.standing.HasField("facts") and not held.is_outdated(header.unit.source)
        if day.is_guarded(fetch) and not is_known:
            snapshot = Snapshot(held, write.connection)
            day.record_facts(await _examined(day.target, snapshot, header.rules), header.rules)

        if day.may_overwrite(fetch):
            if not held.is_missing:
                await write.delete_rows(held.id)
            await load(held.id, body, judged)
            series = await write.series()
            standing = fetch.stored_over(held.standing, is_same=held.sha256 == content.sha256)
            day.overwrite(content, series.compare(standing))
            return series

        new_id = day.next_id
        await load(new_id, body, judged)
        changed = await write.rows_that_differ(held.id, new_id)
        repeats = bool(day.held_back and not await write.rows_that_differ(day.held_back.id, new_id))
        series = await write.series()
        if not day.revise(fetch, content, changed, repeats=repeats, compare=series.compare):
            await write.delete_rows(new_id)
        return series


async def _examined(
    target: Target, snapshot: Snapshot, rules: v1.DayRules, refusal: str = ""
) -> v1.Facts:
    """What today's rules find in a stored body."""
    check, record = RowsCheck(target.kind, target.unit, rules), snapshot.record
    [columns] = (each for each in check.columns.values() if each.table.counted)
    table = columns.table
    selected = ", ".join(_as_fetched(field, columns) for field in table.fields)
    query = f"SELECT {selected} FROM {table.sql_name} WHERE document_id = $1 ORDER BY seq"
    async with aclosing(snapshot.batches(query)) as batches:
        async for batch in batches:
            await in_thread(partial(columns.add, batch, record.standing.facts.absent_columns))
    # Where it was not recorded, a time series' column of nulls is the only sign of an absent one.
    if table.is_series and not record.standing.mapping:
        nulls = {field.label for field in table.fields if not columns.filled[field.label]}
        has_values = any(f.label not in nulls and not f.is_time for f in table.fields)
        columns.absent = nulls if has_values else set()
    try:
        return refused_facts(refusal) if refusal else (await in_thread(check.finish)).facts
    except Refusal as error:
        return refused_facts(str(error))


def _as_fetched(field: Field, columns: Columns) -> str:
    if field.type == v1.COLUMN_TYPE_BOOLEAN:
        return f"{field.name}::integer"
    has_raw = field.is_time or field.name in columns.table.payloads
    name = f"{field.name}_raw" if has_raw else field.name
    return f"substring({name} FOR 1)" if field.is_text and not columns.keeps(field) else name
