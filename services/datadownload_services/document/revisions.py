"""How a write changes the records of a day's revisions, in whichever store they are."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from datadownload import v1
from datadownload.errors import Aborted, FailedPrecondition
from datadownload_services.document.records import Stored, Target
from datadownload_services.trust import doubts, settling
from datadownload_services.trust.settling import Fetch, copied
from datadownload_services.trust.states import TRANSITIONS, DocumentState, Event

# Gives a standing the doubts that come from the site's other days.
Compare = Callable[[v1.Standing], v1.Standing]


@dataclass(frozen=True, kw_only=True)
class Content:
    row_count: int = 0
    file_count: int = 0
    file_name: str = ""
    partial: bool = False
    size: int = 0
    sha256: str = ""


def taken_over() -> Aborted:
    return Aborted("a later fetch or a deletion has taken over", reason="LEASE_LOST")


def revisions_in_use(first: Stored, also: Iterable[int] = ()) -> set[int]:
    """Those beside the first that a write needs to have read."""
    return {first.current_revision, first.last_revision, *also} - {1}


class Day:
    """Collects its changes, for the caller to save in the transaction that read its records."""

    def __init__(self, target: Target, records: Iterable[Stored], now: datetime) -> None:
        self.target = target
        self.changed: dict[int, Stored] = {}
        self._records = {record.revision: record for record in records}
        self._now = now

    @property
    def first(self) -> Stored:
        return self._records[1]

    @property
    def current(self) -> Stored:
        return self._records[self.first.current_revision]

    @property
    def next_id(self) -> str:
        return self.target.id_of(self.first.last_revision + 1)

    @property
    def held_back(self) -> Stored | None:
        """What the previous fetch gave, if it did not become current."""
        record = self._records.get(self.current.standing.held_revision)
        return record if record and not record.is_missing else None

    def revision(self, number: int) -> Stored:
        return self._records[number]

    def change(self, revision: int, **fields: Any) -> None:
        before = self._records[revision]
        after = replace(before, version=before.version + 1, updated_at=self._now, **fields)
        self._records[revision] = self.changed[revision] = after

    def require_round(self, round_id: int) -> None:
        if not self._records or self.first.fence != round_id:
            raise taken_over()
        if self.current.is_sealed and self.current.round_id == round_id:
            raise FailedPrecondition("the document is frozen", reason="DOCUMENT_FROZEN")

    def fetch(self, rules: v1.DayRules, facts: v1.Facts) -> Fetch:
        assert self.first.round_began_at
        return Fetch(self.target.kind, self.target.unit, rules, self.first.round_began_at, facts)

    def is_guarded(self, fetch: Fetch) -> bool:
        """Whether what is held has to be weighed against what was fetched."""
        return self.current.is_sealed or (fetch.is_late and not self.current.is_missing)

    def may_overwrite(self, fetch: Fetch) -> bool:
        is_vanished = self.is_guarded(fetch) and bool(self._vanished(fetch).reason)
        return not (self.current.is_sealed or is_vanished)

    def overwrite(self, content: Content, standing: v1.Standing | None) -> None:
        """Without a standing, the round has more to come."""
        current = self.current
        self.change(
            current.revision,
            **vars(content),
            generation=current.generation + 1,
            source_fetched_at=self.first.round_began_at,
            state=current.after(Event.OVERWRITE),
        )
        if standing:
            self._checked(standing)

    def revise(
        self, fetch: Fetch, content: Content, changed: int, *, repeats: bool, compare: Compare
    ) -> bool:
        """Whether the body at `next_id` is to stay. `repeats` says that it equals `held_back`."""
        current = self.current
        if not changed:
            self._checked(compare(fetch.unchanged(current.standing)))
            return False
        is_frozen = current.state is DocumentState.FROZEN
        standing = compare(fetch.revising(current.standing, changed, is_frozen=is_frozen))
        vanished, held = self._vanished(fetch), compare(current.standing)
        number = self.first.last_revision + 1
        if not (vanished.reason or (self.is_taken and settling.is_worse(standing, held))):
            self._add(number, content, standing)
            self._switch_to(number)
            return True
        if repeats:
            number = current.standing.held_revision
        else:
            self._add(number, content, standing)
        self._checked(fetch.outranked_by(held, number, vanished))
        return not repeats

    def record_facts(self, facts: v1.Facts, rules: v1.DayRules, compare: Compare = copied) -> None:
        """Of the current body, as today's rules find it. Its state stays."""
        current, standing = self.current, copied(self.current.standing)
        standing.facts.CopyFrom(facts)
        standing.optional_columns[:] = rules.optional_columns
        if current.state is DocumentState.FROZEN and current.check_time:
            standing.check_time.FromDatetime(current.check_time)
        if (standing := compare(standing)) != current.standing:
            self.change(current.revision, standing=standing)

    def make_current(self, revision: int, audit_event: bytes | None = None) -> None:
        """The day has been fetched as lately as before, so no request undoes this by itself."""
        before, standing = self.current.standing, copied(self._records[revision].standing)
        if revision != self.current.revision and not self.current.is_missing:
            standing.checked_mapping = before.checked_mapping
        for field in ("vanished", "held_revision", "result"):
            standing.ClearField(field)
        self._switch_to(revision)
        state = self._records[revision].after(Event.SETTLE)
        self.change(revision, state=state, standing=standing, audit_event=audit_event)
        self.change(1, fence=self.first.fence + 1)

    def delete(self, revision: int, audit_event: bytes | None = None) -> None:
        before = self._records[revision]
        self.change(
            revision,
            **vars(Content()),
            state=before.after(Event.DELETE),
            generation=before.generation + 1,
            round_id=0,
            source_fetched_at=None,
            standing=v1.Standing(reason=before.standing.reason),
            audit_event=audit_event,
        )
        self.change(1, fence=self.first.fence + 1)

    @property
    def is_taken(self) -> bool:
        """A stored body that today's rules would refuse always gives way."""
        return all(doubt.reason != doubts.REFUSED for doubt in self.current.standing.facts.doubts)

    def _vanished(self, fetch: Fetch) -> v1.Doubt:
        if not self.is_taken:
            return v1.Doubt()
        held = self.current.standing.facts
        vanished = doubts.vanished(self.target.kind, held, fetch.facts)
        # One that is not final may lack the day's end, so it must not freeze for staying current.
        is_decided = vanished.reason or self.current.is_sealed
        return vanished if is_decided else doubts.spoiled(held, fetch.facts)

    def _checked(self, standing: v1.Standing) -> None:
        current, target = self.current, self.target
        self.change(
            current.revision,
            standing=standing,
            round_id=self.first.fence,
            state=current.after(settling.verdict(target.kind, target.unit, standing)),
        )

    def _add(self, number: int, content: Content, standing: v1.Standing) -> None:
        first, target = self.first, self.target
        self._records[number] = Stored(
            id=self.next_id,
            unit=first.unit,
            revision=number,
            superseded=True,
            state=TRANSITIONS[DocumentState.MISSING, Event.OVERWRITE],
            generation=1,
            round_id=first.fence,
            round_began_at=first.round_began_at,
            source_fetched_at=first.round_began_at,
            standing=standing,
        )
        state = self._records[number].after(settling.verdict(target.kind, target.unit, standing))
        self.change(number, state=state, **vars(content))
        self.change(1, last_revision=number)

    def _switch_to(self, revision: int) -> None:
        self.change(self.current.revision, superseded=True)
        self.change(revision, superseded=False)
        self.change(1, current_revision=revision)
