"""Availability stays small, however large and ragged the fleet's history is."""

import random

import pytest

from datadownload import v1
from datadownload.mcp import overviews, replies
from tests.agents.agent import day, said, scope

LIMIT = 20_000


async def test_availability_for_100_sites_and_600_days_fits_in_20_kb(either, upstream):
    sites = [upstream.add_site(minutes_per_point=720) for _ in range(100)]
    await either.fetch(scope(sites[:3], first=day(10), last=day(11)))
    found = await either("check_availability", **scope(sites, last=day(600)))
    assert either.last_size < LIMIT
    assert found["counts"] == {"missing": 59_994, "available": 6}
    assert [len(group["sites"]) for group in found["summary"]] == [3, 97]
    assert "next_page_token" not in found


async def test_long_serials_are_paged_and_none_is_lost(agent, upstream):
    sites = [upstream.add_site(serial=upstream.new_serial("站" * 60)) for _ in range(30)]
    unknown = [upstream.new_serial('"' * 240) for _ in range(30)]
    asked, seen, page = scope(sites + unknown, last=day(600)), [], {"next_page_token": ""}
    while "next_page_token" in page:
        page = await agent("check_availability", **asked, page_token=page["next_page_token"])
        assert agent.last_size < LIMIT
        assert ("Cut" in said(page)) == ("next_page_token" in page)
        assert len(page["site_problems"][0]["sites"]) + page["site_problems_left_out"] == 30
        seen += [serial for group in page["summary"] for serial in group["sites"]]
    assert seen == [site.serial for site in sites]


def test_scattered_gaps_are_cut_and_the_cut_is_stated():
    dice, found = random.Random(1), v1.Availability()
    for number in range(100):
        series = found.series.add(unit={"site": f"SITE-{number}"}, page_token=f"at{number}")
        for state in range(1, 6):
            days = [day(n) for n in sorted(dice.sample(range(1, 600), 100))]
            ranges = [{"start_date": first, "end_date": day(600)} for first in days]
            series.states.add(state=state, ranges=ranges)
    reply = overviews.availability(found)
    assert len(replies.result(reply).model_dump_json()) < LIMIT
    assert reply["next_page_token"] == f"at{len(reply['summary'])}"
    for group in reply["summary"]:
        assert len(group["missing"]) + group["ranges_left_out"]["missing"] == 100
    assert "ranges_left_out" in said(reply)


@pytest.mark.large
@pytest.mark.timeout(1200)
async def test_a_fleet_with_scattered_gaps_fits_in_20_kb_and_is_filled(agent, upstream):
    dice, sites = random.Random(1), [upstream.add_site(empty=True) for _ in range(100)]
    gaps = [{day(number) for number in dice.sample(range(1, 61), 15)} for _ in sites]
    faults = [site.fail(403, date=its.__contains__) for site, its in zip(sites, gaps, strict=True)]

    async def fetched(count):
        asked = scope(sites, last=day(60))
        assert (await agent("request_data", **asked))["requested"] == count
        while "fetching" in (await agent("check_availability", **asked, wait_seconds=45))["counts"]:
            assert agent.last_size < LIMIT
        found = await agent("check_availability", **scope(sites, last=day(600)))
        assert agent.last_size < LIMIT
        return found["counts"]

    assert await fetched(6000) == {"missing": 54_000, "available": 4500, "last_fetch_failed": 1500}
    for fault in faults:
        fault.clear()
    assert await fetched(1500) == {"missing": 54_000, "available": 6000}
    assert sum(site.fetches() for site in sites) == 7500
