"""Ids that sort by creation time, so that one index serves "newest first" and time filters."""

import secrets
from datetime import datetime

from google.protobuf.timestamp_pb2 import Timestamp


def new_id(now: datetime) -> str:
    return _time_prefix(int(now.timestamp() * 1000)) + secrets.token_hex(6)


def new_token() -> str:
    return secrets.token_hex(16)


def id_bounds(after: Timestamp, before: Timestamp, cursor: str = "") -> dict[str, str]:
    """A condition on ids made from `after` up to `before`, below a page's cursor."""
    limits = [cursor or "g"]
    if before.ByteSize():
        limits.append(_time_prefix(before.ToMilliseconds()))
    return {"$gte": _time_prefix(after.ToMilliseconds()), "$lt": min(limits)}


def _time_prefix(milliseconds: int) -> str:
    return f"{max(milliseconds, 0):012x}"
