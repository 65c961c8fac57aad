"""A document's record has the same fields in PostgreSQL and in the catalogue."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from datadownload import v1
from datadownload_services.document.records import Stored
from datadownload_services.trust.states import DocumentState

_FIELDS = {each.name for each in fields(Stored)}


def stored(id_: str, values: Iterable[tuple[str, Any]]) -> Stored:
    known = {name: value for name, value in values if name in _FIELDS}
    known["standing"] = v1.Standing.FromString(known.get("standing") or b"")
    known["state"] = DocumentState(known["state"])
    return Stored(id=id_, **known)
