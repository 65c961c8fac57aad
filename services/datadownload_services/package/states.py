"""The life cycle of a package, whatever its type."""

from collections.abc import Mapping
from enum import Enum, StrEnum, auto

from datadownload import v1
from datadownload_services.runtime.enums import ShortNames

PACKAGE_STATES = ShortNames(v1.PackageState, v1.PACKAGE_STATE_UNSPECIFIED)


class PackageState(StrEnum):
    PENDING = auto()
    RUNNING = auto()
    COMPLETE = auto()
    FAILED = auto()
    CANCELLED = auto()
    EXPIRED = auto()


class Event(Enum):
    START = auto()
    WAIT = auto()
    FINISH = auto()
    FAIL = auto()
    CANCEL = auto()
    RETRY = auto()
    EXPIRE = auto()


TRANSITIONS: Mapping[tuple[PackageState, Event], PackageState] = {
    (PackageState.PENDING, Event.START): PackageState.RUNNING,
    # Its last worker died, or handed it back.
    (PackageState.RUNNING, Event.START): PackageState.RUNNING,
    (PackageState.RUNNING, Event.WAIT): PackageState.PENDING,
    # The fault came before it could be started.
    (PackageState.PENDING, Event.WAIT): PackageState.PENDING,
    (PackageState.RUNNING, Event.FINISH): PackageState.COMPLETE,
    (PackageState.PENDING, Event.FAIL): PackageState.FAILED,
    (PackageState.RUNNING, Event.FAIL): PackageState.FAILED,
    (PackageState.PENDING, Event.CANCEL): PackageState.CANCELLED,
    (PackageState.RUNNING, Event.CANCEL): PackageState.CANCELLED,
    (PackageState.FAILED, Event.RETRY): PackageState.PENDING,
    (PackageState.COMPLETE, Event.EXPIRE): PackageState.EXPIRED,
}

ACTIVE = (PackageState.PENDING, PackageState.RUNNING)
MADE = (PackageState.COMPLETE, PackageState.EXPIRED)
