"""The life cycle of a stored day."""

from collections.abc import Mapping
from enum import Enum, StrEnum, auto


class DocumentState(StrEnum):
    MISSING = auto()
    MUTABLE = auto()
    FROZEN = auto()
    # It has no day, so it never freezes.
    DYNAMIC = auto()


class Event(Enum):
    # A new body has begun to come.
    OVERWRITE = auto()
    # These three are what the rules make of a fetch.
    STAY_OPEN = auto()
    SETTLE = auto()
    STAY_UNDATED = auto()
    # It passed for sound only for want of its neighbours.
    THAW = auto()
    DELETE = auto()


TRANSITIONS: Mapping[tuple[DocumentState, Event], DocumentState] = {
    (DocumentState.MISSING, Event.OVERWRITE): DocumentState.MUTABLE,
    (DocumentState.MUTABLE, Event.OVERWRITE): DocumentState.MUTABLE,
    (DocumentState.DYNAMIC, Event.OVERWRITE): DocumentState.MUTABLE,
    (DocumentState.MUTABLE, Event.STAY_OPEN): DocumentState.MUTABLE,
    (DocumentState.MUTABLE, Event.SETTLE): DocumentState.FROZEN,
    (DocumentState.MUTABLE, Event.STAY_UNDATED): DocumentState.DYNAMIC,
    (DocumentState.FROZEN, Event.STAY_OPEN): DocumentState.FROZEN,
    (DocumentState.FROZEN, Event.SETTLE): DocumentState.FROZEN,
    (DocumentState.FROZEN, Event.THAW): DocumentState.MUTABLE,
    **{(state, Event.DELETE): DocumentState.MISSING for state in DocumentState},
}
