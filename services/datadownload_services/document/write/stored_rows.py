"""Writes documents that are rows: judge each body, then store them all in one transaction."""

from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from datetime import date
from functools import partial

from datadownload import v1
from datadownload.errors import ApiError
from datadownload_services.document.records import Stored, Target, check_summary, existing, refused
from datadownload_services.document.revisions import Compare, Content, Day, taken_over
from datadownload_services.document.series import Series
from datadownload_services.document.store.bodies import Bodies
from datadownload_services.document.store.loading import Load
from datadownload_services.document.store.snapshots import Snapshot
from datadownload_services.document.store.writes import Write
from datadownload_services.document.write.mirror import Mirror
from datadownload_services.runtime.batcher import each_or_error
from datadownload_services.runtime.objects.spool import Spool
from datadownload_services.runtime.threads import from_thread_if, in_thread
from datadownload_services.trust.body import JudgedBody, RowsCheck
from datadownload_services.trust.doubts import refused_facts
from datadownload_services.trust.refusal import Refusal
from datadownload_services.trust.settling import Fetch, copied


@dataclass(frozen=True)
class Arrival:
    target: Target
    header: v1.PutHeader
    body: Spool


@dataclass(frozen=True)
class _Judged(Arrival):
    judged: JudgedBody

    @property
    def content(self) -> Content:
        summary = self.header.summary
        return Content(row_count=self.judged.row_count, size=summary.size, sha256=summary.sha256)


@dataclass(frozen=True)
class _Admitted:
    """A body that holds its day's fence."""

    arrival: _Judged
    day: Day
    fetch: Fetch
    # Otherwise it is written as the next revision, and weighed against the current one.
    overwrites: bool

    @property
    def load(self) -> Load:
        document_id = self.day.current.id if self.overwrites else self.day.next_id
        return Load(self.day.target.kind, document_id, self.arrival.body, self.arrival.judged)


class StoredRows:
    def __init__(self, bodies: Bodies, mirror: Mirror) -> None:
        self._bodies = bodies
        self._mirror = mirror

    async def put(
        self, target: Target, header: v1.PutHeader, parts: AsyncIterator[v1.BodyPart]
    ) -> Stored:
        with Spool() as body:
            async for part in parts:
                await body.add(part)
            [outcome] = await self.put_all([Arrival(target, header, body)])
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def put_all(self, arrivals: Sequence[Arrival]) -> list[Stored | Exception]:
        """One that is refused, or that cannot be stored, fails alone."""
        is_large = any(arrival.body.is_large for arrival in arrivals)
        judged = [each async for each in from_thread_if(is_large, map(_judge, arrivals))]
        sound = [each for each in judged if isinstance(each, _Judged)]
        outcomes = iter(await each_or_error(self._store_all, sound) if sound else ())
        return [each if isinstance(each, Exception) else next(outcomes) for each in judged]

    async def check(self, target: Target, served: v1.ServedKind) -> Stored:
        """Judge the current revision again, and record what is found."""
        async with self._bodies.snapshot(target.id) as snapshot:
            current_id = target.id_of(snapshot.record.current_revision)
        async with self._bodies.snapshot(current_id) as snapshot:
            seen = existing(snapshot.record, current_id)
            facts = await _examined(target, snapshot, served.rules, served.refusal)
        async with self._bodies.writing([target]) as write:
            day = write.days[target.id]
            # A body that has come meanwhile was judged as it came.
            if (day.current.id, day.current.generation) != (seen.id, seen.generation):
                return day.current
            series = await write.series()
            day.record_facts(facts, served.rules, _comparing(series, target))
            changed = await write.save(_judged_beside(series, [day], may_thaw=False))
        await self._mirror.follow(list(changed.values()))
        return day.current

    async def make_current(self, target: Target, record: Stored, audit_event: v1.Event) -> Stored:
        async with self._bodies.writing([target], record.revision) as write:
            day = write.days[target.id]
            existing(day.revision(record.revision), record.id)
            series = await write.series()
            day.make_current(record.revision, audit_event.SerializeToString())
            changed = await write.save(_judged_beside(series, [day], may_thaw=False))
        await self._mirror.follow(list(changed.values()))
        return day.current

    async def delete(self, target: Target, record: Stored, audit_event: v1.Event) -> None:
        async with self._bodies.writing([target], record.revision) as write:
            await write.delete_rows([(target.kind, record.id)])
            # Or a neighbour that is being stored could write the old state back.
            await write.series()
            write.days[target.id].delete(record.revision, audit_event.SerializeToString())
            changed = await write.save()
        await self._mirror.follow(list(changed.values()))

    async def _store_all(self, arrivals: list[_Judged]) -> list[Stored | ApiError]:
        async with self._bodies.writing([each.target for each in arrivals]) as write:
            admitted: dict[str, _Admitted] = {}
            refusals: dict[int, ApiError] = {}
            for place, arrival in enumerate(arrivals):
                try:
                    if arrival.target.id in admitted:
                        raise taken_over()
                    admitted[arrival.target.id] = await _admit(write, arrival)
                except ApiError as refusal:
                    refusals[place] = refusal
            changed = await write.save(await _store(write, list(admitted.values())))
        await self._mirror.follow(list(changed.values()))
        currents = (each.day.current for each in admitted.values())
        stored = (changed.get(current.id, current) for current in currents)
        return [refusals[n] if n in refusals else next(stored) for n in range(len(arrivals))]


def _judge(arrival: Arrival) -> _Judged | Exception:
    target, header, body = arrival.target, arrival.header, arrival.body
    try:
        check = RowsCheck(target.kind, target.unit, header.rules)
        for part in body.messages():
            check.add(part)
        check_summary(header.summary, body.digest.summary)
        return _Judged(target, header, body, check.finish())
    except Exception as error:
        return refused(error) if isinstance(error, Refusal) else error


async def _admit(write: Write, arrival: _Judged) -> _Admitted:
    day, header = write.days[arrival.target.id], arrival.header
    day.require_round(header.round_id)
    fetch, held = day.fetch(header.rules, arrival.judged.facts), day.current
    is_known = held.standing.HasField("facts") and not held.is_outdated(header.unit.source)
    if not is_known and day.is_guarded(fetch):
        facts = await _examined(day.target, write.snapshot(held), header.rules)
        day.record_facts(facts, header.rules)
    return _Admitted(arrival, day, fetch, day.may_overwrite(fetch))


async def _store(write: Write, admitted: Sequence[_Admitted]) -> list[Stored]:
    """Returns the other days whose doubts this changes."""
    overwriting = [each for each in admitted if each.overwrites]
    replaced = (each.day for each in overwriting if not each.day.current.is_missing)
    await write.delete_rows((day.target.kind, day.current.id) for day in replaced)
    await write.load([each.load for each in admitted])
    differences = [
        (each, await _weigh(write, each.day)) for each in admitted if not each.overwrites
    ]
    series = await write.series()

    # All are in their series before any is compared, as if each had come last.
    standings = []
    for each in overwriting:
        held, content, target = each.day.current, each.arrival.content, each.day.target
        standings.append(
            each.fetch.stored_over(held.standing, is_same=held.sha256 == content.sha256)
        )
        if target.day:
            coming = Stored(id=held.id, row_count=content.row_count, standing=standings[-1])
            series[target.series_id].put(target.day, coming)
    dropped = []
    for each, (changed, repeats) in differences:
        day, new_id, compare = each.day, each.day.next_id, _comparing(series, each.day.target)
        if not day.revise(
            each.fetch, each.arrival.content, changed, repeats=repeats, compare=compare
        ):
            dropped.append((day.target.kind, new_id))
        _note(series, day)
    await write.delete_rows(dropped)
    for each, standing in zip(overwriting, standings, strict=True):
        each.day.overwrite(each.arrival.content, _comparing(series, each.day.target)(standing))
    days, judged = [each.day for each in admitted], [each.day for each in overwriting]
    return _judged_beside(series, days, judged, may_thaw=True)


async def _weigh(write: Write, day: Day) -> tuple[int, bool]:
    """How many rows of the next revision differ, and whether it repeats the one held back."""
    differ = partial(write.rows_that_differ, day.target.kind, day.next_id)
    return await differ(day.current.id), bool(day.held_back and not await differ(day.held_back.id))


def _comparing(series: Mapping[str, Series], target: Target) -> Compare:
    return partial(series[target.series_id].compare, target.day) if target.day else copied


def _note(series: Mapping[str, Series], day: Day) -> None:
    if day.target.day:
        series[day.target.series_id].put(day.target.day, day.current)


def _judged_beside(
    series: Mapping[str, Series], days: Sequence[Day], judged: Sequence[Day] = (), *, may_thaw: bool
) -> list[Stored]:
    for day in days:
        _note(series, day)
    changed, seen = _dates(days), _dates(judged)
    return [
        record
        for id_, dates in changed.items()
        for record in series[id_].judged_beside(dates, judged=seen[id_], may_thaw=may_thaw)
    ]


def _dates(days: Sequence[Day]) -> defaultdict[str, list[date]]:
    """By series."""
    dates = defaultdict[str, list[date]](list)
    for target in (day.target for day in days):
        if target.day:
            dates[target.series_id].append(target.day)
    return dates


async def _examined(
    target: Target, snapshot: Snapshot, rules: v1.DayRules, refusal: str = ""
) -> v1.Facts:
    """What today's rules find in a stored body."""
    check, record = RowsCheck(target.kind, target.unit, rules), snapshot.record
    [columns] = (each for each in check.columns.values() if each.table.counted)
    table = columns.table
    async with aclosing(
        snapshot.as_fetched(table, [*filter(columns.keeps, table.fields)])
    ) as found:
        async for batch in found:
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
