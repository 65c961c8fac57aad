"""Ids that sort by creation time, so that one index serves "newest first" and time filters."""

import secrets
from datetime import datetime


def new_id(now: datetime) -> str:
    return time_prefix(int(now.timestamp() * 1000)) + secrets.token_hex(6)


def new_token() -> str:
    return secrets.token_hex(16)


def time_prefix(milliseconds: int) -> str:
    return f"{max(milliseconds, 0):012x}"
