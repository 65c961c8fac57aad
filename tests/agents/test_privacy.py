"""What USER_AI may learn, and who may learn of its tasks."""

import pytest

from datadownload import NotFound
from tests.agents.agent import DAY, address, day, over_http, over_stdio, said, scope
from tests.support.waiting import collect


async def test_nothing_of_a_persons_task_appears_in_any_reply(stack, either, site):
    person, kinds = await stack.user(), ["power-flow", "ems-log:EmsRunLog", "fault-record:0"]
    site.fail(418, date=day(2))
    site.fail(418, ids=lambda ids: ids[-1:] == ("1",))
    dates = {"start_date": DAY, "end_date": day(2)}
    done = await person.tasks.create([site.serial], kinds=kinds, **dates, description="my secret")
    await person.tasks.wait(done.id)
    either.results.clear()

    with site.gate(date=day(3)) as gate:
        dates = {"start_date": day(3), "end_date": day(3)}
        running = await person.tasks.create([site.serial], kinds=["power-flow"], **dates)
        await gate.arrived()
        found = await either("check_availability", **scope(site, last=day(3)))
        assert [unit["state"] for unit in found["units"]] == ["available", "missing", "missing"]
        partial = await either.unit(scope(site, "fault-record", dev_types=[0]))
        assert partial["state"] == "partial"
        assert "task_id" not in await either("request_data", **scope(site))
        log = address(site, "ems-log", sub_type="EmsRunLog")
        for tool, arguments in (
            ("list_kinds", {}),
            ("summarise_failures", {"site": site.serial}),
            ("read_rows", address(site)),
            ("summarise_rows", address(site)),
            ("get_download_link", address(site)),
            ("list_files", address(site, "fault-record", device=site.device(0))),
            ("list_archive", log),
            ("read_lines", log | {"member": "log/a.txt"}),
        ):
            await either(tool, **arguments)
        await either.refusal("read_rows", **address(site, date=day(2)))
        everything = "".join(either.results)
        assert "last_requested" not in everything
        assert "last_failure" not in everything
        assert (await either("request_data", **scope(site, first=day(3))))["requested"] == 1

    everything = "".join(either.results)
    [failed, *_] = await collect(person.tasks.items(done.id, date=day(2)))
    reason = failed.last_failure.reason
    for private in (done.id, running.id, person.id, person.name, "my secret", reason):
        assert private not in everything


async def test_only_admins_see_the_agents_tasks(stack, agent, site):
    task_id, person = (await agent("request_data", **scope(site)))["task_id"], await stack.user()
    assert (await stack.admin.tasks.get(task_id)).owner == "USER_AI"
    with pytest.raises(NotFound):
        await person.tasks.get(task_id)
    assert not await collect(person.tasks.list(site=site.serial))


async def test_a_restricted_kind_needs_a_grant_however_it_is_reached(new_stack, site):
    settings = {
        "kinds": {"power-flow": {"restricted": True}},
        "sources": {"default": {"simulated": True}},
    }
    async with new_stack(**settings) as stack:
        token, grant = (
            (await stack.admin.tokens.create("USER_AI")).token,
            f"power-flow:{site.serial}",
        )
        await stack.admin.users.update("USER_AI", add_grants=[grant])
        async with over_http(stack.url, token) as agent:
            found = await agent.fetch(scope(site))
            link = await agent("get_download_link", **address(site))
            assert "simulated" in said(found)
            assert "simulated" in said(link)
            await stack.admin.users.update("USER_AI", remove_grants=[grant])

            hidden = await agent("check_availability", **scope(site))
            assert (hidden["counts"], hidden["units"]) == ({}, [])
            assert hidden["site_problems"][0]["problem"] == "forbidden"
            assert "task_id" not in await agent("request_data", **scope(site, first=day(2)))
            for tool in ("read_rows", "summarise_rows", "list_files", "get_download_link"):
                for where in (address(site), {"document_id": found["units"][0]["document_id"]}):
                    assert f"needs the grant {grant}" in await agent.refusal(tool, **where)
            assert (await stack.http().get(link["url"])).status_code == 403


async def test_over_stdio_another_users_token_is_told_how_to_get_the_right_one(stack):
    async with over_stdio(stack.grpc, stack.admin_token) as agent:
        assert "`datadownload token create USER_AI`" in await agent.refusal("list_kinds")
