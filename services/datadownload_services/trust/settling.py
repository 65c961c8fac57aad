"""What a fetch does to a stored day: when it freezes, and when it becomes a revision."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from datadownload import v1
from datadownload.backoff import Backoff
from datadownload_services.kinds.kind import Kind
from datadownload_services.trust.doubts import doubts_of
from datadownload_services.trust.states import Event


def copied(standing: v1.Standing) -> v1.Standing:
    copy = v1.Standing()
    copy.CopyFrom(standing)
    return copy


def check_time(standing: v1.Standing) -> datetime:
    return standing.check_time.ToDatetime(UTC)


def verdict_on_fetch(kind: Kind, unit: v1.Unit, began: datetime, *, is_sound: bool) -> Event:
    """A day is sound if it has data and no doubts."""
    boundary = kind.freeze_at(unit) if is_sound else kind.settle_at(unit)
    if boundary is None:
        return Event.SETTLE if kind.for_jobs else Event.STAY_UNDATED
    # Data may have reached the upstream after an earlier fetch had passed it by.
    return Event.SETTLE if began >= boundary else Event.STAY_OPEN


def verdict(kind: Kind, unit: v1.Unit, standing: v1.Standing) -> Event:
    is_sound = standing.facts.count > 0 and not doubts_of(standing)
    return verdict_on_fetch(kind, unit, check_time(standing), is_sound=is_sound)


def recheck_time(kind: Kind, unit: v1.Unit, standing: v1.Standing) -> datetime | None:
    """Until when a day that is not frozen is reused. None before its freeze time."""
    checked, freeze_at, settle_at = check_time(standing), kind.freeze_at(unit), kind.settle_at(unit)
    if freeze_at is None or settle_at is None or checked < freeze_at:
        return None
    waits = Backoff(kind.recheck_after, longest=(settle_at - checked).total_seconds())
    return checked + timedelta(seconds=waits.delay(standing.quiet_checks))


def is_reused(document: v1.Document | v1.SurveyedDay, refresh: v1.Refresh.ValueType) -> bool:
    is_frozen = document.state == v1.DOCUMENT_STATE_FROZEN
    return document.reusable and (not refresh or (is_frozen and refresh != v1.REFRESH_ALL))


def is_under(mapping: str, source: v1.SourceIdentity) -> bool:
    """Whether a recorded digest is that of the mapping in force."""
    return source.mapping in ("", mapping) or (not mapping and source.mapping_since_upgrade)


def is_worse(fetched: v1.Standing, held: v1.Standing) -> bool:
    """Whether a changed body has doubts that the held one lacks. Any data beats none."""
    reasons, known = ({doubt.reason for doubt in doubts_of(s)} for s in (fetched, held))
    return held.facts.count > 0 and bool(reasons - known)


@dataclass(frozen=True)
class Fetch:
    """One whole fetch of a day, which gives the standings that follow from it."""

    kind: Kind
    unit: v1.Unit
    rules: v1.DayRules
    began: datetime
    facts: v1.Facts

    @property
    def is_late(self) -> bool:
        """From the freeze time on, an upstream that gives less has lost data, not corrected it."""
        freeze_at = self.kind.freeze_at(self.unit)
        return freeze_at is not None and self.began >= freeze_at

    def stored_over(self, before: v1.Standing, *, is_same: bool) -> v1.Standing:
        standing = self._checked(self._own(), before, v1.FETCH_RESULT_STORED, is_quiet=is_same)
        standing.reason, standing.changed_count = before.reason, before.changed_count
        return standing

    def unchanged(self, before: v1.Standing) -> v1.Standing:
        standing = self.stored_over(before, is_same=True)
        standing.result, standing.was_final = v1.FETCH_RESULT_UNCHANGED, before.was_final
        return standing

    def revising(self, before: v1.Standing, changed_count: int, *, is_frozen: bool) -> v1.Standing:
        standing = self._checked(self._own(), before, v1.FETCH_RESULT_REVISED, is_quiet=False)
        standing.changed_count = changed_count
        standing.reason = v1.REVISION_REASON_REFRESH if is_frozen else v1.REVISION_REASON_RECHECK
        if not is_under(before.checked_mapping, self.unit.source):
            standing.reason = v1.REVISION_REASON_MAPPING
        return standing

    def outranked_by(self, held: v1.Standing, revision: int, vanished: v1.Doubt) -> v1.Standing:
        """Of the body that stays current, while the fetched one becomes `revision`."""
        standing = self._checked(copied(held), held, v1.FETCH_RESULT_HELD, is_quiet=True)
        standing.held_revision = revision
        standing.vanished.CopyFrom(vanished)
        return standing

    def _own(self) -> v1.Standing:
        return v1.Standing(
            facts=self.facts,
            mapping=self.unit.source.mapping,
            optional_columns=self.rules.optional_columns,
        )

    def _checked(
        self,
        standing: v1.Standing,
        before: v1.Standing,
        result: v1.FetchResult.ValueType,
        *,
        is_quiet: bool,
    ) -> v1.Standing:
        was_waiting = recheck_time(self.kind, self.unit, before) is not None
        standing.result = result
        standing.quiet_checks = before.quiet_checks + 1 if is_quiet and was_waiting else 0
        standing.checked_mapping = self.unit.source.mapping
        standing.check_time.FromDatetime(self.began)
        return standing
