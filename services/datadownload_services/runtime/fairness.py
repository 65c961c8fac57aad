"""Whose turn it is. Workers, semaphores and batches all use this one rule."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

import structlog

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")


def next_owner(waiting: Iterable[K], in_flight: Counter[K]) -> K:
    """The one with the least in flight, and among equals the first."""
    return min(waiting, key=in_flight.__getitem__)


def share_out(places: int, queues: Mapping[K, Iterator[T]], in_flight: Mapping[K, int]) -> list[T]:
    """Give each place to the next owner, for the next thing in that owner's queue."""
    waiting, load, chosen = dict(queues), Counter(in_flight), list[T]()
    while waiting and len(chosen) < places:
        owner = next_owner(waiting, load)
        if (thing := next(waiting[owner], None)) is None:
            del waiting[owner]
        else:
            load[owner] += 1
            chosen.append(thing)
    return chosen


def current_party() -> str:
    """The task that the caller works for, or else the request."""
    context = structlog.contextvars.get_contextvars()
    return str(context.get("task_id") or context.get("request_id", ""))
