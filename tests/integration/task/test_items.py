"""A task's items, as a list and as the coverage grid."""

import pytest

from datadownload import v1
from datadownload.errors import NotFound
from datadownload_services.task.views import coverage
from tests.integration.task.checks import create, day, days, ended, items, pages, refused, run
from tests.support.waiting import collect

NONE, PENDING, SUCCESS, PARTIAL, FAILED, SKIPPED, _ = v1.ItemState.values()
FLOW, SNAPSHOT = "power-flow", "alarm-snapshot"


@pytest.fixture(scope="module")
async def mixed(stack, upstream):
    """A user, a task and its three serials: each begins with the first, and the last is unknown."""
    user, first = await stack.user(), upstream.add_site(minutes_per_point=240)
    second = upstream.add_site(serial=f"{first.serial}/2", empty=True)
    first.fail(403, kind=FLOW, date=day(2))
    first.fail(403, date=day(3))
    serials = [first.serial, second.serial, f"{first.serial}0"]
    return user, await run(user, serials, [FLOW, SNAPSHOT, "update-log"], last=3), serials


async def test_a_task_sums_up_its_failures_with_the_most_frequent_first(mixed):
    _, task, _ = mixed

    assert (task.total_count, task.success_count, task.skipped_count) == (15, 4, 7)
    assert [(f.outcome, f.count) for f in task.failures] == [
        ("upstream_rejected", 3),
        ("unknown_site", 1),
    ]


async def test_items_are_filtered_by_site_date_kind_and_state(mixed):
    user, task, serials = mixed
    everything = await items(user, task)

    for count, filters in [
        (7, {"site": serials[0]}),
        (7, {"site": serials[1]}),
        (1, {"site": serials[2]}),
        (4, {"date": day(2)}),
        (6, {"kind": FLOW}),
        (4, {"state": FAILED}),
        (0, {"state": PENDING}),
        (1, {"site": serials[0], "date": day(2), "kind": FLOW, "state": FAILED}),
    ]:
        wanted = [i for i in everything if all(getattr(i, k) == v for k, v in filters.items())]
        assert await items(user, task, **filters) == wanted
        assert len(wanted) == count


async def test_pages_hold_each_item_once(stack, mixed):
    user, task, serials = mixed
    http, route = stack.http(user.token), f"tasks/{task.id}/items"

    for filters, sizes in [({}, [4, 4, 4, 3]), ({"site": serials[0]}, [4, 3])]:
        found = await pages(http, route, "items", pageSize=4, **filters)
        keys = [item["key"] for page in found for item in page]
        assert keys == [item.key for item in await items(user, task, **filters)]
        assert list(map(len, found)) == sizes
    await refused(NotFound, user.tasks.file_attempts(task.id, "no/such/item"))


async def test_the_grid_has_a_row_for_each_site_and_a_cell_for_each_day(mixed):
    user, task, (first, second, unknown) = mixed

    async def rows(**options):
        [grid] = await collect(user.tasks.coverage(task.id, **options))
        assert grid.dates == days(1, 3)
        return {row.site: (row.days, row.undated, row.reason) for row in grid.sites}

    invalid = ([NONE] * 3, FAILED, f"the upstream knows no site {unknown}")
    assert await rows() == {
        first: ([SUCCESS, PARTIAL, FAILED], SUCCESS, ""),
        second: ([SKIPPED] * 3, SKIPPED, ""),
        unknown: invalid,
    }
    assert await rows(kind=SNAPSHOT) == {
        first: ([SUCCESS, SUCCESS, FAILED], NONE, ""),
        second: ([SKIPPED] * 3, NONE, ""),
        unknown: invalid,
    }


async def test_a_page_of_the_grid_never_splits_a_site(stack, mixed, monkeypatch):
    user, task, _ = mixed
    http, route = stack.http(user.token), f"tasks/{task.id}/coverage"
    [rows] = await pages(http, route, "sites")
    monkeypatch.setattr(coverage, "_BATCH", 3)

    assert await pages(http, route, "sites", pageSize=2) == [rows[:2], rows[2:]]
    monkeypatch.setattr(coverage, "_MAX_ITEMS", 5)
    assert await pages(http, route, "sites") == [[row] for row in rows]


async def test_a_day_under_way_is_pending_in_the_grid(alice, site):
    with site.gate() as gate:
        task = await create(alice, site)
        await gate.arrived()
        [grid] = await collect(alice.tasks.coverage(task.id))

    assert grid.sites[0].days == [PENDING]
    await ended(alice, task)
