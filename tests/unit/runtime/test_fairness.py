from collections import Counter
from itertools import cycle

from hypothesis import given, settings
from hypothesis import strategies as st

from datadownload_services.runtime import fairness

quick = settings(max_examples=80, derandomize=True, deadline=None, database=None)


def share_out(places, queues, in_flight):
    endless = {owner: cycle(tasks) for owner, tasks in queues.items()}
    return Counter(fairness.share_out(places, endless, in_flight))


def test_an_owner_whose_queue_has_run_out_leaves_the_places_to_others():
    queues = {"alice": iter("a"), "bob": iter("bcd")}

    assert fairness.share_out(5, queues, {"bob": 1}) == ["a", "b", "c", "d"]


def test_many_tasks_get_an_owner_no_more_than_one_does():
    queues = {"alice": ["a1", "a2", "a3", "a4"], "bob": ["b"]}

    assert share_out(6, queues, {}) == {"a1": 1, "a2": 1, "a3": 1, "b": 3}


@quick
@given(st.integers(0, 40), st.lists(st.tuples(st.integers(1, 4), st.integers(0, 20)), min_size=1))
def test_places_go_to_the_least_loaded_owners_and_evenly_to_their_tasks(places, owners):
    queues = {n: [(n, task) for task in range(count)] for n, (count, _) in enumerate(owners)}
    in_flight = {n: load for n, (_, load) in enumerate(owners)}

    shares = share_out(places, queues, in_flight)

    assert shares.total() == places
    got = {owner: [shares[task] for task in tasks] for owner, tasks in queues.items()}
    loads = {owner: in_flight[owner] + sum(got[owner]) for owner in queues}
    for owner, of_tasks in got.items():
        assert not any(of_tasks) or loads[owner] <= min(loads.values()) + 1
        assert of_tasks == sorted(of_tasks, reverse=True)
        assert of_tasks[0] - of_tasks[-1] <= 1
