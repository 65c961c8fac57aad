import asyncio

import pytest

from datadownload import v1
from datadownload.errors import AlreadyExists, InvalidArgument
from tests.integration.task.checks import (
    DAY,
    create,
    day,
    ended,
    items,
    order,
    reaches,
    run,
    state,
)
from tests.support.stack import without
from tests.support.waiting import collect

TASKS = "/api/dataDownload/tasks"
GOOD = {"sites": ["A"], "startDate": DAY, "endDate": DAY, "selections": [{"kind": "power-flow"}]}


def selecting(kind, **choices):
    return {"selections": [{"kind": kind, **choices}]}


REFUSED = [
    ("startDate", {"startDate": "2025-02-30"}),
    ("startDate", {"startDate": "20250301"}),
    ("startDate", {"startDate": ""}),
    ("startDate", {"startDate": "0001-01-01"}),
    ("endDate", {"endDate": "03/01/2025"}),
    ("endDate", {"endDate": day(0)}),
    ("endDate", {"endDate": day(601)}),
    ("sites", {"sites": []}),
    ("sites", {"sites": [" ,\n，"]}),
    ("sites", {"sites": ["x" * 257]}),
    ("sites", {"sites": ["A\0B"]}),
    ("sites", {"sites": [7]}),
    ("selections", {"selections": []}),
    ("selections[0].kind", selecting("power")),
    ("selections[0].subTypes", selecting("mqtt-log")),
    ("selections[0].subTypes", selecting("ems-log", subTypes=["Other"])),
    ("selections[0].subTypes", selecting("power-flow", subTypes=["1"])),
    ("selections[0].devTypes", selecting("power-flow", devTypes=[1])),
    ("selections[0]", selecting("mqtt-log", subTypes=[str(n) for n in range(101)])),
    ("description", {"description": "x" * 2001}),
    ("requestId", {"requestId": "x" * 129}),
    ("colour", {"colour": "red"}),
]


async def test_a_bad_request_gets_a_400_that_names_the_field_and_stores_nothing(stack, alice):
    http = stack.http(alice.token)
    for field, change in REFUSED:
        reply = await http.post(TASKS, json=GOOD | change)
        assert (reply.status_code, field in reply.text) == (400, True), (field, reply.text)
    for body in (b"{", b"[]", b"\xff"):
        assert (await http.post(TASKS, content=body)).status_code == 400

    assert await stack.mongo("Task").count_documents({"owner_id": alice.id}) == 0


async def test_600_days_are_allowed(alice, site):
    assert (await alice.tasks.estimate(**order(site, last=600))).document_count == 600


async def test_typed_and_saved_serials_merge_into_the_same_task_as_clean_ones(alice, upstream):
    a, b, c = (upstream.add_site(empty=True).serial for _ in range(3))
    saved = f"\ufeff{b}\r\n\r\n  {c} \t\r\n{b}\r\n\u3000\r\n".encode()

    task = await run(alice, [f" {a}，{b}\u3000{a},\n"], sites_file=saved)

    assert (task.site_count, task.first_sites) == (3, [a, b, c])
    assert [item.site for item in await items(alice, task)] == [a, b, c]


async def test_a_file_that_is_not_utf_8_is_refused_in_those_words(alice):
    with pytest.raises(InvalidArgument, match="sitesFile: is not UTF-8"):
        await create(alice, [], sites_file="站点-1\n".encode("gbk"))


async def test_a_kind_named_twice_is_fetched_once(alice, site):
    kinds = [v1.Selection(kind="mqtt-log", sub_types=t) for t in (["1", " 2"], ["2", "1", "3"])]

    task = await run(alice, site, kinds)

    assert [item.sub_type for item in await items(alice, task)] == ["1", "2", "3"]


async def test_a_repeated_request_id_gives_the_first_task(alice, bob, site):
    made = await asyncio.gather(*(create(alice, site, request_id="once") for _ in range(8)))
    task = await ended(alice, made[0])
    again = await create(alice, site, request_id="once")

    assert {one.id for one in made} == {task.id}
    assert again == task
    assert len(await collect(alice.tasks.list())) == 1
    assert (await create(bob, site, request_id="once")).id != task.id


async def test_a_request_id_cannot_serve_another_request(alice, site):
    await run(alice, site, request_id="once")

    with pytest.raises(AlreadyExists, match="requestId"):
        await create(alice, site, last=2, request_id="once")


async def test_the_kinds_are_described_with_their_subtypes_and_formats(alice):
    kinds = {kind.name: kind async for kind in alice.kinds.list()}

    assert len(kinds) == 7
    assert kinds["power-flow"].formats == ["html", "json", "csv"]
    assert len(kinds["ems-log"].sub_types) == 6
    assert not kinds["update-log"].daily
    assert [t.name for t in kinds["fault-record"].dev_types] == ["aPower", "aGate", "MPPT", "aHub"]


@pytest.mark.large
async def test_100_000_sites_are_taken_and_kept_out_of_the_tasks_record(new_stack):
    async with new_stack(roles=without("plan-worker")) as stack:
        serials = [f"FLEET-{number:06}" for number in range(100_000)]

        task = await create(stack.admin, [], sites_file="\n".join(serials).encode())

        assert (state(task), task.site_count) == ("pending", 100_000)
        assert task.waiting.reason == v1.WAIT_REASON_QUEUED
        assert len(repr(await stack.mongo("Task").find_one())) < 2000
        assert [found.id async for found in stack.admin.tasks.list(site=serials[-1])] == [task.id]


@pytest.mark.large
@pytest.mark.timeout(1800)
async def test_100_000_sites_are_all_planned(new_stack, upstream):
    sites = [upstream.add_site(devices=()) for _ in range(100_000)]
    async with new_stack(roles=without("fetch-worker")) as stack:
        task = await create(stack.admin, sites)

        async for progress in stack.admin.tasks.watch(task.id):
            if not progress.planning:
                break

        assert progress.total_count == await stack.mongo("TaskItem").count_documents({}) == 100_000
        await stack.admin.tasks.cancel(task.id)
        await reaches(stack.admin, task, lambda found: state(found) == "cancelled")
