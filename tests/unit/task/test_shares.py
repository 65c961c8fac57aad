from hypothesis import given, settings
from hypothesis import strategies as st

from datadownload_services.task.fetch.scheduling import finishing, share_out

quick = settings(max_examples=80, derandomize=True, deadline=None, database=None)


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


def test_closed_places_go_only_to_tasks_that_they_would_finish():
    counts = {
        "huge": {"total": 9000},
        "nearly done": {"total": 9000, "success": 8990, "failed": 4},
        "small": {"total": 10},
        "one too many": {"total": 10},
    }
    tasks = {name: {"counts": count} for name, count in counts.items()}

    assert finishing(20, tasks) == {"nearly done": 6, "small": 10}
