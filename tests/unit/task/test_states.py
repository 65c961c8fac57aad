from collections import Counter
from dataclasses import MISSING, replace
from dataclasses import fields as dataclass_fields
from datetime import UTC, datetime, timedelta
from functools import partial

from hypothesis import given, settings
from hypothesis import strategies as st

from datadownload import v1
from datadownload_services.task.changes import Changes
from datadownload_services.task.records import Counts, Item, Job, Problem, Stage, Task
from datadownload_services.task.states import (
    TASK_TRANSITIONS,
    ItemState,
    TaskState,
    retry_delay,
    summed_up,
    time_left,
)

quick = settings(max_examples=80, derandomize=True, deadline=None, database=None)
ENDED = [ItemState.SUCCESS, ItemState.SKIPPED, ItemState.PARTIAL, ItemState.FAILED]
ended_states = st.lists(st.sampled_from(ENDED), max_size=5)
items = st.builds(
    partial(replace, Item.new("task", v1.Unit(site="A"))),
    state=st.sampled_from([*ENDED, ItemState.PENDING]),
    outcome=st.sampled_from(["upstream_timeout", "files_failed"]),
    reused=st.booleans(),
)


def counts_of(states):
    return Counts(total=len(states), **Counter(state for state in states if state in ENDED))


def running(states, **fields):
    unused = (f.name for f in dataclass_fields(Task) if f.default is f.default_factory is MISSING)
    given = {"state": TaskState.RUNNING, "counts": counts_of(states), **fields}
    return Task(**dict.fromkeys(unused) | given)


def state_if_done(task):
    return task.after(task.ending).state if task.ending else None


def test_every_state_of_a_task_can_be_reached_and_leads_to_its_deletion():
    def reached_from(state):
        found = {state}
        for _ in TaskState:
            found |= {after for (before, _), after in TASK_TRANSITIONS.items() if before in found}
        return found

    assert reached_from(TaskState.PENDING) == set(TaskState)
    assert all(TaskState.DELETED in reached_from(state) for state in TaskState)


@quick
@given(ended_states)
def test_the_final_state_follows_from_the_items(states):
    if set(states) <= {"success", "skipped"}:
        expected = "complete"
    else:
        expected = "failed" if set(states) == {"failed"} else "partial_success"

    assert state_if_done(running(states)) == expected
    assert state_if_done(running(states, error="a date is in the future")) == "error"


@quick
@given(ended_states, st.sampled_from([state for state in TaskState if state != "running"]))
def test_only_a_running_task_with_nothing_left_to_do_ends(states, other_state):
    assert not state_if_done(running([*states, "pending"]))
    assert not state_if_done(running(states, job=Job(Stage.PLAN)))
    assert not state_if_done(running(states, state=other_state))


@quick
@given(ended_states.filter(bool))
def test_a_cell_of_the_grid_agrees_with_a_task_of_the_same_items(states):
    as_task = {"success": "complete", "skipped": "complete", "partial": "partial_success"}

    cell = summed_up(states)

    assert as_task.get(cell, cell) == state_if_done(running(states))
    assert (cell == "skipped") == (set(states) == {"skipped"})
    assert summed_up([*states, "pending"]) == "pending"


@quick
@given(st.lists(st.tuples(st.integers(0, 3), st.none() | items), max_size=20))
def test_counts_equal_items_after_any_changes(steps):
    by_key, total = {}, Changes()
    for key, item in steps:
        total.include(Changes(items=[(by_key.get(key), item)]))
        by_key[key] = item

    counts, failures = total.tally()

    left = list(filter(None, by_key.values()))
    failed = [item for item in left if item.state in ("failed", "partial")]
    reused = sum(item.reused for item in left) - sum(item.reused for item in failed)
    assert counts == replace(counts_of([item.state for item in left]), reused=reused)
    assert failures == Counter(item.outcome for item in failed)


@quick
@given(st.integers(1, 10_000), st.integers(0, 1000))
def test_back_off_doubles_up_to_5_minutes_and_honours_the_upstream(attempts, retry_after):
    usual = min(2 ** (attempts - 1), 300)

    delay = retry_delay(1, attempts, retry_after)

    assert max(0.8 * usual, retry_after) <= delay <= max(1.2 * usual, retry_after)


def test_the_time_left_needs_three_results_and_something_left():
    minute = timedelta(minutes=1)

    assert time_left(remaining=30, done=3, took=minute) == 10 * minute
    assert time_left(remaining=1, done=1000, took=minute) == timedelta(seconds=1)
    assert time_left(remaining=30, done=2, took=minute) is None
    assert time_left(remaining=0, done=3, took=minute) is None


def test_a_reason_is_kept_short_and_as_valid_unicode():
    problem = Problem("upstream_invalid", "fetch", "\ud800" + "x" * 1000)

    assert problem.failure(datetime.now(UTC)).reason == "?" + "x" * 511
