"""A document's record, which has the same fields in PostgreSQL and in the catalogue."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from datadownload import v1
from datadownload.errors import Aborted, DataLoss, FailedPrecondition, NotFound
from datadownload_services.kinds import identity
from datadownload_services.kinds.kind import Kind
from datadownload_services.kinds.registry import Kinds
from datadownload_services.runtime.clock import timestamp
from datadownload_services.runtime.enums import ShortNames

DOCUMENT_STATES = ShortNames(v1.DocumentState, v1.DOCUMENT_STATE_UNSPECIFIED)

Stored = Mapping[str, Any]


@dataclass(frozen=True)
class Target:
    """A unit, with what follows from it."""

    unit: v1.Unit
    kind: Kind
    request_key: str
    id: str

    @classmethod
    def of(cls, unit: v1.Unit, kinds: Kinds) -> "Target":
        key = identity.request_key(unit)
        return cls(unit, kinds.of(unit), key, identity.document_id(key))

    @classmethod
    def stored_as(cls, record: Stored, kinds: Kinds) -> "Target":
        return cls.of(v1.Unit.FromString(record["unit"]), kinds)

    @property
    def has_rows(self) -> bool:
        return self.kind.storage == v1.STORAGE_TYPE_ROWS

    def describe(self, record: Stored | None) -> v1.Document:
        record = record or {}
        state = record.get("state", "missing")
        return v1.Document(
            id=self.id,
            request_key=self.request_key,
            unit=self.unit,
            state=DOCUMENT_STATES.value(state),
            storage_type=self.kind.storage,
            empty=state != "missing" and is_empty(record),
            partial=record.get("partial", False),
            generation=record.get("generation", 0),
            round_id=record.get("round_id", 0),
            row_count=record.get("row_count", 0),
            file_count=record.get("file_count", 0),
            file_name=record.get("file_name", ""),
            size=record.get("size", 0),
            sha256=record.get("sha256", ""),
            fetch_time=timestamp(record.get("source_fetched_at")),
            update_time=timestamp(record.get("updated_at")),
            freeze_time=timestamp(self.kind.freeze_at(self.unit)),
        )


def existing(record: Stored | None, document_id: str) -> Stored:
    """The record, if its document can be read."""
    if record is None or not record["generation"]:
        raise NotFound(f"there is no document {document_id[:64]!r}")
    if record["state"] == "missing":
        raise NotFound(
            "the document was deleted; a new task will fetch it again", reason="DOCUMENT_DELETED"
        )
    return record


def is_empty(record: Stored) -> bool:
    return not (record.get("row_count") or record.get("file_count") or record.get("partial"))


def writable(record: Stored | None, round_id: int) -> Stored:
    """The record, if this round may write to it."""
    if record is None or record["fence"] != round_id:
        raise Aborted("a later fetch or a deletion has taken over", reason="LEASE_LOST")
    if record["state"] == "frozen":
        raise FailedPrecondition("the document is frozen", reason="DOCUMENT_FROZEN")
    return record


def check_summary(sent: v1.BodySummary, received: v1.BodySummary) -> None:
    if sent != received:
        raise DataLoss("the body that arrived is not the one that was fetched")
