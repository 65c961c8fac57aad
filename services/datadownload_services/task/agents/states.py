"""Pure rules for the state of a unit, from what is stored and how USER_AI's request fared."""

from dataclasses import dataclass
from datetime import UTC
from typing import TypeAlias

from datadownload import v1
from datadownload_services.task.records import Failure, Item
from datadownload_services.task.reservations import Reservation

State: TypeAlias = v1.AvailabilityState.ValueType
Stored = v1.SurveyedDay | v1.Document

MISSING = v1.AVAILABILITY_STATE_MISSING
FETCHING = v1.AVAILABILITY_STATE_FETCHING
PARTIAL = v1.AVAILABILITY_STATE_PARTIAL
AVAILABLE = v1.AVAILABILITY_STATE_AVAILABLE
FAILED = v1.AVAILABILITY_STATE_LAST_FETCH_FAILED


@dataclass(frozen=True, slots=True)
class Outcome:
    """How USER_AI's last request for a unit stands."""

    reservation: Reservation | None = None
    # The fingerprint of its task, while that is active.
    active_as: str = ""
    pending: bool = False
    failed: bool = False
    # That of the unit's item, or for want of one that of an earlier request.
    failure: Failure | None = None
    # The item that has the failure, unless its task was never planned.
    failed_item: Item | None = None


NEVER_ASKED = Outcome()


def state_of(stored: Stored | None, outcome: Outcome) -> State:
    if is_frozen(stored) and stored and not stored.outdated:
        return AVAILABLE
    if outcome.pending:
        return FETCHING
    if stored and stored.partial and stored.file_count:
        return PARTIAL
    if still_failed(stored, outcome):
        return FAILED
    if stored:
        return PARTIAL if stored.partial else AVAILABLE
    return MISSING


def still_failed(stored: Stored | None, outcome: Outcome) -> bool:
    """A fetch that anyone began after the failure has made up for it."""
    if not (outcome.failed and outcome.failure):
        return False
    return stored is None or stored.check_time.ToDatetime(UTC) <= outcome.failure.at


def is_frozen(stored: Stored | None) -> bool:
    return stored is not None and stored.state == v1.DOCUMENT_STATE_FROZEN


def is_readable(stored: Stored | None) -> bool:
    """A day that was listed, and has none of its files, is stored and yet holds nothing."""
    return stored is not None and not (stored.partial and not stored.file_count)


def is_due(stored: Stored | None) -> bool:
    """Its mapping has changed, or it has waited long enough for a late upload."""
    if stored is None or stored.reusable:
        return False
    return stored.outdated or stored.HasField("recheck_time")


def needs_fetch(stored: Stored | None, state: State, *, refresh: bool) -> bool:
    return state != AVAILABLE or is_due(stored) or (refresh and not is_frozen(stored))


def is_covered(outcome: Outcome, fingerprint: str) -> bool:
    """A request that repeats an active one joins it, even where that one has finished."""
    return outcome.pending or outcome.active_as == fingerprint
