from hypothesis import given, settings
from hypothesis import strategies as st

from datadownload import v1
from datadownload_services.task.naming import distinct_names

quick = settings(max_examples=80, derandomize=True, deadline=None, database=None)
names = st.lists(st.sampled_from(["a", "a.dat", "a_7_0.dat", "a_7_1.dat", "a.tar.gz", ".dat"]))


def listed(names):
    return [v1.ListedFile(ids=["7", str(n)], name=name) for n, name in enumerate(names)]


def test_ids_go_before_the_whole_extension():
    assert distinct_names(listed(["a.tar.gz", "b"]), ["a.tar.gz", "b"]) == ["a_7_0.tar.gz", "b_7_1"]


@quick
@given(names, names.map(set))
def test_names_become_distinct_and_only_repeated_ones_change(given_names, taken):
    found = distinct_names(listed(given_names), taken)

    assert len({*found, *taken}) == len(given_names) + len(taken)
    for before, after in zip(given_names, found, strict=True):
        assert (after == before) == ([*given_names, *taken].count(before) == 1)
