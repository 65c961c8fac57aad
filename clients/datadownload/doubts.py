"""Doubts in words."""

from collections.abc import Iterable

from datadownload import v1
from datadownload.report import ReportedDoubt

_MEANINGS = {
    "short": "it has {rows:,} of about {expected:,} rows",
    "no_values": "it has times, and every value is null",
    "missing_column": "it lacks {detail}, which the day before had",
    "other_day": "none of its rows lies in the day",
    "damaged": "{detail} breaks off",
    "vanished": "the upstream now gives less than is stored, so the stored data stays",
    "gap": "messages may be missing, since none were taken from the broker during {detail}",
    "refused": "today's rules would refuse it: {detail}",
}


def explained(doubt: v1.Doubt | ReportedDoubt) -> str:
    meaning = _MEANINGS.get(doubt.reason, "see the manual").format(
        rows=doubt.rows or 0, expected=doubt.expected_rows or 0, detail=doubt.detail
    )
    return f"{doubt.reason} ({meaning})"


def reasons(doubts: Iterable[v1.Doubt]) -> str:
    return ",".join(doubt.reason for doubt in doubts)
