"""A table for programs to load: every column has one type, and batches are pushed to a writer."""

from enum import Enum, auto
from typing import NamedTuple, Protocol

from datadownload_services.formats.sheet import Batch


class FieldType(Enum):
    """What a column holds. Any value may also be None."""

    TEXT = auto()
    """Any str, control characters and lone surrogates included."""
    NUMBER = auto()
    INTEGER = auto()
    BOOLEAN = auto()
    DATE = auto()
    LOCAL_TIME = auto()
    """A naive datetime."""
    UTC_TIME = auto()
    """A datetime in UTC."""


class Field(NamedTuple):
    name: str
    type: FieldType


class TableWriter(Protocol):
    def write(self, batch: Batch) -> None: ...

    def close(self) -> None:
        """Write what is held back. The file stays open."""
