"""Request keys and ids. Stored documents depend on this encoding, so it never changes."""

import hashlib
import json
import re
from collections.abc import Iterable

from datadownload import v1

_ID_LENGTH = 32
_encode = json.JSONEncoder(separators=(",", ":")).encode


def request_key(unit: v1.Unit) -> str:
    return _digest(
        [
            unit.kind,
            # A device's data is the same whichever site it is reached through.
            "" if unit.device else unit.site,
            unit.device,
            unit.date,
            unit.sub_type,
            unit.dev_type if unit.HasField("dev_type") else None,
            sorted(unit.parameters.items()),
            unit.zone.name,
            unit.content_version,
            unit.source.name,
            unit.source.revision,
        ]
    )


def document_id(key: str) -> str:
    return key[:_ID_LENGTH]


def revision_id(key: str, revision: int) -> str:
    """The first revision has the unit's own id."""
    return document_id(key if revision == 1 else _digest([key, revision]))


def series_id(unit: v1.Unit) -> str:
    """What all days of a unit have in common."""
    undated = v1.Unit()
    undated.CopyFrom(unit)
    undated.date = ""
    return document_id(request_key(undated))


def is_document_id(text: str) -> bool:
    return bool(re.fullmatch(f"[0-9a-f]{{{_ID_LENGTH}}}", text))


def source_file(ids: Iterable[str]) -> str:
    """What tells one of a document's files from the others."""
    return _encode(list(ids))


def entry_id(document: str, file: str) -> str:
    return _digest([document, file])[:_ID_LENGTH]


def _digest(fields: list[object]) -> str:
    return hashlib.sha256(_encode(fields).encode()).hexdigest()
