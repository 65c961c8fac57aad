"""Pure rules for the states of tasks and items."""

import random
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from datadownload import v1
from datadownload_services.runtime.enums import ShortNames
from datadownload_services.runtime.stores.mongo import Record

TASK_STATES = ShortNames(v1.TaskState, v1.TASK_STATE_UNSPECIFIED)
ITEM_STATES = ShortNames(v1.ItemState, v1.ITEM_STATE_UNSPECIFIED)
REFRESHES = ShortNames(v1.Refresh, v1.REFRESH_UNSPECIFIED)

ACTIVE = ("pending", "running")
UNFINISHED = (*ACTIVE, "cancelling")
FINAL = ("cancelled", "complete", "partial_success", "failed", "error")
RETRYABLE = ("failed", "partial_success")
# Nobody can see such a task, while a worker removes what it had.
DELETED = "deleted"

_MAX_REASON = 512
_LONGEST_RETRY_DELAY = 300
_LEAST_TO_ESTIMATE_FROM = 3


@dataclass(frozen=True)
class Problem:
    """Why a site, an item or a file failed."""

    outcome: str
    stage: str
    reason: str
    retryable: bool = False
    retry_after: float = 0

    def noted(self, now: datetime) -> Record:
        """The fields of an item or a file attempt that will be tried again."""
        reason = self.reason[:_MAX_REASON].encode(errors="replace").decode()
        return {"failure": {"stage": self.stage, "reason": reason, "at": now}}

    def failed(self, now: datetime) -> Record:
        return {"state": "failed", "outcome": self.outcome, **self.noted(now)}


def refresh_of(record: Record) -> v1.Refresh.ValueType:
    """Of a task, or of one of its claimed items."""
    return REFRESHES.value(record.get("refresh", ""))


def done_count(counts: Mapping[str, int]) -> int:
    return sum(counts.get(state, 0) for state in ("success", "partial", "failed", "skipped"))


def remaining_count(counts: Mapping[str, int]) -> int:
    return counts["total"] - done_count(counts)


def state_if_done(task: Record) -> str:
    """The final state of a running task that has nothing left to plan or fetch. Otherwise empty."""
    counts = task["counts"]
    if task["state"] != "running" or "job" in task or remaining_count(counts) > 0:
        return ""
    if task.get("error"):
        return "error"
    failed = counts.get("failed", 0)
    if failed and failed == counts["total"]:
        return "failed"
    return "partial_success" if failed or counts.get("partial") else "complete"


def summed_up(states: Collection[str]) -> str:
    """One state for the files of an item, or for the items of a cell in the coverage grid."""
    if "pending" in states:
        return "pending"
    if "deleted" in states:
        return "deleted" if set(states) == {"deleted"} else "partial"
    if "partial" in states or "failed" in states:
        return "failed" if set(states) == {"failed"} else "partial"
    return "success" if "success" in states else "skipped"


def counted_as(item: Record) -> Counter[str]:
    """What one item adds to its task's record."""
    fields = ["counts.total"]
    if item["state"] != "pending":
        fields.append(f"counts.{item['state']}")
    if item["state"] in ("failed", "partial"):
        fields.append(f"failures.{item['outcome']}")
    elif item.get("reused"):
        fields.append("counts.reused")
    return Counter(fields)


def retry_delay(first_delay: float, attempts: int, retry_after: float) -> float:
    """Jittered, so that the items of one outage do not all come back together."""
    delay = min(first_delay * 2.0 ** min(attempts - 1, 30), _LONGEST_RETRY_DELAY)
    return max(delay * random.uniform(0.8, 1.2), retry_after)


def time_left(remaining: int, done: int, took: timedelta) -> timedelta | None:
    """From the pace of the `done` items that went through a worker."""
    if done < _LEAST_TO_ESTIMATE_FROM or not remaining:
        return None
    return timedelta(seconds=max(round(took.total_seconds() / done * remaining), 1))
