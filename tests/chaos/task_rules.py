"""What must be true of a task that has ended."""

from collections import Counter

from datadownload import v1
from datadownload.states import enum_word
from tests.chaos.orders import UNKNOWN_SITE, files_of
from tests.chaos.upstream import Unit

WORKER_LOST = "its worker died or stalled"
# What a fault or a flaky upstream may fairly cost an item.
_EXCUSED = {"upstream_unavailable", "upstream_timeout", "files_failed"}
_EXCUSED |= {"worker_lost", "store_unavailable", "deleted"}


def task_problems(order, task, items, files, sites):
    is_recorded = all(item.outcome != "deleted" for item in items)
    items = list(map(_as_it_ended, items))
    yield from _counts(task, items, files)
    yield from _outcomes_counted(task, items) if is_recorded else ()
    yield from _state(task, items)
    yield from _plan(order, task, items)
    held = Counter(Unit.of(file, file.original_name) for file in files)
    for item in items:
        yield from _outcome(item, held, sites)
        if item.outcome in ("unchanged", "revised", "kept") and not order.refresh:
            yield f"{Unit.of(item)} is {item.outcome}, though it was no refresh"


def _as_it_ended(item):
    if item.outcome == "deleted":
        whole = v1.ITEM_STATE_SUCCESS if item.file_count else v1.ITEM_STATE_SKIPPED
        is_partial = 0 < item.file_count < len(files_of(Unit.of(item))) or item.failed_file_count
        item.state = v1.ITEM_STATE_PARTIAL if is_partial else whole
    return item


def _counts(task, items, files):
    states = Counter(map(enum_word, items))
    true = {
        "total_count": len(items),
        "done_count": len(items) - states["pending"],
        **{
            f"{state}_count": states[state] for state in ("success", "partial", "failed", "skipped")
        },
        "file_count": len(files),
    }
    for name, count in true.items():
        if getattr(task, name) != count:
            yield f"{name} is {getattr(task, name)}, not {count}"


def _outcomes_counted(task, items):
    states = Counter(map(enum_word, items))
    failed = [item for item in items if enum_word(item) in ("failed", "partial")]
    summary = {failure.outcome: failure.count for failure in task.failures}
    if summary != Counter(item.outcome for item in failed):
        yield f"its failures are not {summary}"
    reused = sum(item.outcome == "reused" for item in items)
    if not reused <= task.reused_count <= reused + states["skipped"]:
        yield f"reused_count is {task.reused_count}, with {reused} items reused"


def _state(task, items):
    state, states = enum_word(task), set(map(enum_word, items))
    if state == "cancelled" or (state == "error" and WORKER_LOST in task.error):
        return
    if states == {"failed"}:
        true = "failed"
    else:
        true = "partial_success" if states & {"failed", "partial"} else "complete"
    if state != true or "pending" in states:
        yield f"it is {state} with items that are {sorted(states)}"


def _plan(order, task, items):
    invalid = {item.site for item in items if not item.kind}
    wanted = Counter(
        unit
        for site in order.sites
        for unit in ([Unit(site, "")] if site in invalid else order.units(site))
    )
    planned = Counter(map(Unit.of, items))
    for unit in planned - wanted:
        yield f"it has an item too many, {unit}"
    if enum_word(task) not in ("cancelled", "error"):
        for unit in wanted - planned:
            yield f"it lacks the item {unit}"


def _outcome(item, held, sites):
    unit, state = Unit.of(item), enum_word(item)
    bound = [held[file] for file in files_of(unit)]
    if item.site == UNKNOWN_SITE:
        right = state == "pending" or item.outcome == "unknown_site"
    elif state == "success":
        right = set(bound) == {1}
    elif state == "skipped":
        right = sites[item.site].empty and not any(bound)
    elif state == "pending":
        right = sum(bound) == item.file_count
    else:
        right = item.outcome in _EXCUSED and any(bound) == (state == "partial")
    if not right:
        yield (
            f"{unit} is {state} ({item.outcome}: {item.last_failure.reason}) "
            f"with {sum(bound)} files"
        )
