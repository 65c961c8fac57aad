"""A unit's way through its states, over both transports."""

from tests.agents.agent import DAY, address, day, said, scope, today
from tests.support.content import Recording


async def test_a_day_goes_from_missing_through_fetching_to_being_read(either, site):
    asked = scope(site)
    missing = await either.unit(asked)
    assert (missing["state"], missing["document_state"]) == ("missing", "missing")
    assert "request it first" in await either.refusal("read_rows", **address(site))
    assert not site.fetches()

    with site.gate() as gate:
        made = await either("request_data", **asked)
        assert made["task_id"]
        assert (await either.unit(asked))["state"] == "fetching"
        await gate.arrived()
        assert (await either.unit(asked))["state"] == "fetching"
        assert "being fetched" in await either.refusal("read_rows", **address(site))
    [unit] = (await either.settled(asked))["units"]

    assert unit.pop("last_requested") <= unit.pop("last_fetched")
    assert unit == {
        "kind": "power-flow",
        "site": site.serial,
        "date": DAY,
        "zone": "UTC",
        "state": "available",
        "document_state": "frozen",
        "empty": False,
        "complete": True,
        "row_count": 24,
        "document_id": missing["document_id"],
        "request_key": missing["request_key"],
    }
    for where in (address(site), {"document_id": unit["document_id"]}):
        read = await either("read_rows", **where, columns=["powerSun"])
        assert [sun for [sun] in read["rows"]] == site.content("power-flow", DAY)["powerSunArray"]
    again = await either("request_data", **asked, refresh=True)
    assert ("task_id" in again, again["already_available"], site.fetches()) == (False, 1, 1)


async def test_a_mutable_day_says_so_and_is_refreshed_only_on_request(either, site):
    asked = scope(site, first=today())
    [unit] = (await either.fetch(asked))["units"]
    assert (unit["state"], unit["document_state"]) == ("available", "mutable")
    sentence = f"Not final: {unit['date']} was last fetched {unit['last_fetched']}"
    assert sentence in said(unit)
    assert sentence in said(await either("read_rows", **address(site, date=unit["date"])))
    summary = await either("check_availability", **asked, view="summary")
    assert summary["summary"][0]["not_final"] == [unit["date"]]
    assert unit["last_fetched"] in said(summary)

    made = await either("request_data", **asked)
    assert "task_id" not in made
    assert "refresh=true" in said(made)
    await either.fetch(asked, refresh=True)
    assert site.fetches() == 2


async def test_a_failed_refresh_is_reported_and_the_old_version_stays_readable(either, site):
    asked, where = scope(site, first=today()), address(site, date=today())
    await either.fetch(asked)
    before = await either("read_rows", **where)
    site.revise()
    fault = site.fail(403)

    [unit] = (await either.fetch(asked, refresh=True))["units"]
    assert unit["state"] == "last_fetch_failed"
    assert "403" in unit["last_failure"]["reason"]
    after = await either("read_rows", **where)
    assert after["rows"] == before["rows"]
    for reply in (unit, after):
        assert "The refresh failed" in said(reply)
        assert f"older version, fetched {before['document']['last_fetched']}" in said(reply)
    summary = await either("check_availability", **asked, view="summary")
    assert "older versions remain" in said(summary)

    fault.clear()
    [mended] = (await either.fetch(asked))["units"]
    assert (mended["state"], mended["last_failure"]) == ("available", unit["last_failure"])
    assert (await either("read_rows", **where))["rows"] != before["rows"]


async def test_a_partial_day_names_its_gaps_and_a_request_fills_only_those(either, site):
    device = site.device(0)
    good, bad = Recording(1, 0, "good.txt", b"one\ntwo\n"), Recording(1, 1, "bad.txt", b"three")
    site.put("fault-record", DAY, [good, bad], device=device)
    fault = site.fail(403, ids=bad.ids)
    asked, where = scope(site, "fault-record", dev_types=[0]), address(site, "fault-record")
    assert device in await either.refusal("list_files", **where)
    where["device"] = device

    [unit] = (await either.fetch(asked))["units"]
    assert (unit["state"], unit["complete"]) == ("partial", False)
    assert unit["missing_files"] == ["bad.txt"]
    assert (unit["device"], unit["dev_type"]) == (device, 0)
    assert (unit["file_count"], unit["failed_file_count"]) == (1, 1)
    stored, lacking = (await either("list_files", **where))["files"]
    assert (stored["stored"], lacking["stored"]) == (True, False)
    assert "403" in lacking["last_failure"]["reason"]
    assert (await either("read_lines", **where, file="good.txt"))["lines"] == ["1: one", "2: two"]
    assert "the day lacks" in await either.refusal("read_lines", **where, file="bad.txt")

    fault.clear()
    [unit] = (await either.fetch(asked))["units"]
    assert (unit["state"], unit["complete"], unit["failed_file_count"]) == ("available", True, 0)
    assert (await either("read_lines", **where, file=lacking["id"]))["lines"] == ["1: three"]
    assert len(site.requests(ids=good.ids)) == 1


async def test_a_persons_later_fetch_makes_up_for_a_failure(stack, agent, site):
    site.fail(403, times=1)
    assert (await agent.fetch(scope(site)))["counts"] == {"last_fetch_failed": 1}
    assert "403" in await agent.refusal("read_rows", **address(site))
    person, dates = await stack.user(), {"start_date": DAY, "end_date": DAY}
    task = await person.tasks.create([site.serial], kinds=["power-flow"], **dates)
    await person.tasks.wait(task.id)
    assert (await agent.unit(scope(site)))["state"] == "available"


async def test_a_day_without_data_is_available_and_empty(agent, upstream):
    site = upstream.add_site(empty=True)
    [unit] = (await agent.fetch(scope(site)))["units"]
    assert (unit["state"], unit["empty"]) == ("available", True)
    assert (await agent("read_rows", **address(site)))["rows"] == []


async def test_a_kind_without_days_is_never_final(agent, site):
    asked = {"kind": "update-log", "sites": [site.serial]}
    [unit] = (await agent.fetch(asked))["units"]
    assert (unit["state"], unit["document_state"]) == ("available", "dynamic")
    assert "task_id" not in await agent("request_data", **asked)
    assert (await agent("read_rows", kind="update-log", site=site.serial))["rows"]
    assert (await agent("summarise_rows", kind="update-log", site=site.serial))["matching_rows"]
    assert "task_id" in await agent("request_data", **asked, refresh=True)


async def test_a_long_range_comes_as_date_ranges_that_can_be_filtered(agent, upstream):
    sites = [upstream.add_site(minutes_per_point=720) for _ in range(3)]
    sites[2].fail(403, date=day(4))
    await agent.fetch(scope(sites, first=day(3), last=day(5)))
    asked, serials = scope(sites, last=day(30)), [site.serial for site in sites]

    found = await agent("check_availability", **asked)
    gaps = [f"{day(1)}..{day(2)}", f"{day(6)}..{day(30)}"]
    assert found["counts"] == {"missing": 81, "available": 8, "last_fetch_failed": 1}
    assert found["summary"] == [
        {"sites": serials[:2], "missing": gaps, "available": [f"{day(3)}..{day(5)}"]},
        {
            "sites": serials[2:],
            "missing": gaps,
            "available": [day(3), day(5)],
            "last_fetch_failed": [day(4)],
        },
    ]
    only_gaps = await agent("check_availability", **asked, states=["missing"])
    assert only_gaps["summary"] == [{"sites": serials, "missing": gaps}]
    failed = await agent.unit(asked | {"states": ["last_fetch_failed"]})
    assert (failed["site"], failed["date"]) == (serials[2], day(4))

    seen, page = [], {"next_page_token": ""}
    while "next_page_token" in page:
        token = page["next_page_token"]
        page = await agent("check_availability", **asked, view="units", page_token=token)
        seen += [(unit["site"], unit["date"]) for unit in page["units"]]
    assert seen == [(serial, day(number)) for serial in serials for number in range(1, 31)]


async def test_failures_are_summed_up_by_cause(agent, upstream):
    site = upstream.add_site(serial=upstream.new_serial("a/b"))
    site.fail(403, date=lambda date: date != day(2))
    await agent.fetch(scope(site, last=day(3)))
    [group] = (await agent("summarise_failures", site=site.serial))["failures"]
    assert "403" in group.pop("last_failure")["reason"]
    assert group == {
        "kind": "power-flow",
        "outcome": "upstream_rejected",
        "count": 2,
        "site_count": 1,
        "first_sites": [site.serial],
        "dates": f"{day(1)}..{day(3)}",
    }
    assert not (await agent("summarise_failures", site=site.serial, kind="ems-log"))["failures"]


async def test_a_doubt_is_told_and_an_agent_cannot_refresh_a_final_day(agent, site):
    content = site.content("power-flow", DAY)
    halved = {name: v[:12] if isinstance(v, list) else v for name, v in content.items()}
    site.put("power-flow", DAY, halved)

    [unit] = (await agent.fetch(scope(site)))["units"]
    again = await agent("request_data", **scope(site), refresh=True)

    assert unit["doubts"] == [{"reason": "short", "rows": 12, "expected_rows": 24}]
    assert (unit["document_state"], again["requested"]) == ("frozen", 0)
    assert site.fetched_dates() == [DAY]
