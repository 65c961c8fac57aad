"""Pure rules for who fetches."""

from datetime import timedelta

from datadownload import v1
from datadownload.backoff import Backoff
from datadownload_services.trust.settling import is_reused

_WAITS = Backoff(1, longest=60, jitter=(0.8, 1))


def is_ready(document: v1.Document, request: v1.PrepareRequest) -> bool:
    is_shared = document.state in (v1.DOCUMENT_STATE_MUTABLE, v1.DOCUMENT_STATE_FROZEN)
    is_awaited = 0 < request.await_round_id <= document.round_id and not document.outdated
    return (is_shared and is_awaited) or is_reused(document, request.refresh)


def round_to_await(document: v1.Document, holders_round: int) -> int:
    # A holder that has yet to raise the fence will get some round after the last committed one.
    return holders_round or document.round_id + 1


def retry_after(deferrals: int) -> timedelta:
    return timedelta(seconds=_WAITS.delay(deferrals))
