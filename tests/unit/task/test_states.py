from collections import Counter
from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from datadownload_services.task.changes import Changes
from datadownload_services.task.states import (
    Problem,
    counted_as,
    retry_delay,
    state_if_done,
    summed_up,
    time_left,
)

quick = settings(max_examples=80, derandomize=True, deadline=None, database=None)
ENDED = ["success", "skipped", "partial", "failed"]
ended_states = st.lists(st.sampled_from(ENDED), max_size=5)
item_fields = st.fixed_dictionaries(
    {
        "state": st.sampled_from([*ENDED, "pending"]),
        "outcome": st.sampled_from(["upstream_timeout", "files_failed"]),
        "reused": st.booleans(),
    }
)


def running(states, **fields):
    return {"state": "running", "counts": {"total": len(states), **Counter(states)}, **fields}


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
@given(ended_states, st.sampled_from(["pending", "cancelling", "cancelled", "deleted", "failed"]))
def test_only_a_running_task_with_nothing_left_to_do_ends(states, other_state):
    assert not state_if_done(running([*states, "pending"]))
    assert not state_if_done(running(states, job={"stage": "plan"}))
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
@given(st.lists(st.tuples(st.integers(0, 3), st.none() | item_fields), max_size=20))
def test_counts_equal_items_after_any_changes(steps):
    items, total = {}, Changes()
    for key, fields in steps:
        changes = Changes()
        if fields and key in items:
            changes.change_item(items[key], fields)
            items[key] = items[key] | fields
        elif fields:
            changes.add_item(items.setdefault(key, {"_id": key, **fields}))
        elif key in items:
            changes.remove_item(items.pop(key))
        total.include(changes)

    assert total.counts == sum(map(counted_as, items.values()), Counter())
    assert total.counts["counts.total"] == len(items)
    for state in ENDED:
        assert total.counts[f"counts.{state}"] == sum(i["state"] == state for i in items.values())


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

    assert problem.failed(datetime.now(UTC))["failure"]["reason"] == "?" + "x" * 511
