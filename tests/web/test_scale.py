"""However much there is, the page holds only a screenful or a page of it."""

from datetime import date, timedelta

import pytest
from playwright.async_api import expect

from tests.integration.package.zips import DAY, EMS_LOG, ended_task, put_log, started_task
from tests.support.stack import without
from tests.web.steps import button, dialog, field, rows, summary

pytestmark = [pytest.mark.large, pytest.mark.timeout(1800)]

MOST_ELEMENTS = 5000


async def assert_is_light(page):
    assert await page.locator("*").count() < MOST_ELEMENTS


async def test_a_running_task_of_100_000_items(visit, new_stack, upstream):
    first_day, last_day = "2024-01-01", str(date(2024, 1, 1) + timedelta(days=499))
    sites = [upstream.add_site() for _ in range(200)]
    async with new_stack(roles=without("fetch-worker")) as stack:
        user = await stack.user()
        task = await started_task(user, *sites, start=first_day, end=last_day)
        page = await visit(f"/tasks/{task.id}", who=user, url=stack.url)
        await expect(summary(page)).to_contain_text("0 of 100,000 items", timeout=240_000)

        async with stack.replica(["fetch-worker"]):
            await expect(page.locator(".map [data-state=success]").first).to_be_visible()
            await button(page, "Next").click()
            await expect(page.get_by_role("rowheader").first).to_have_text(sites[100].serial)
            await page.get_by_role("grid").press("Control+End")
            await expect(page.locator(".map [data-active]")).to_have_accessible_name(
                f"{sites[-1].serial} {last_day}: Pending"
            )
            await assert_is_light(page)

            await page.get_by_role("tab", name="Items").click()
            await expect(rows(page)).to_have_count(100)
            await field(page, "Site").fill(sites[-1].serial)
            await field(page, "Date").fill(last_day)
            await expect(rows(page)).to_have_count(1)
            await page.close()


async def test_a_folder_of_10_000_files(visit, stack, user, site):
    put_log(site, DAY, b"the same", "00000.txt")
    task = await ended_task(user, site, kinds=EMS_LOG)
    # A day's files are fetched one by one, which would take long. The tree only lists bindings.
    bindings = stack.mongo("TaskDocument")
    bound = await bindings.find_one({"_id": {"$regex": f"^{task.id}/"}})
    folder = bound["_id"].rpartition("/")[0]
    await bindings.insert_many({**bound, "_id": f"{folder}/{n:05}.txt"} for n in range(1, 10_000))
    page = await visit(f"/tasks/{task.id}?tab=files")

    for first in range(0, 10_000, 200):
        if first:
            await page.get_by_text("Next", exact=True).click()
        await expect(page.get_by_text(f"{first:05}.txt")).to_be_visible()

    await expect(button(page, "09999.txt")).to_be_visible()
    await expect(button(page, "Next")).to_be_disabled()
    await assert_is_light(page)


async def test_a_sheet_of_200_000_rows(visit, user, upstream):
    site = upstream.add_site(mqtt_rows=200_000, page_size=10_000)
    site.put("mqtt-log", DAY, site.content("mqtt-log", DAY, sub_type="201"), sub_type="201")
    task = await ended_task(user, site, kinds="mqtt-log:201")
    page = await visit(f"/tasks/{task.id}?tab=files")

    await button(page, f"{DAY}.xlsx").click()
    grid, status = dialog(page).get_by_role("grid"), dialog(page).get_by_role("status")
    await expect(status).to_have_text("200,000 rows", timeout=120_000)
    await grid.press("End")
    await expect(grid).to_contain_text('"n": 199999,')
    await field(page, "Search").fill('"n": 123456,')

    await expect(status).to_have_text("1 of 200,000 rows")
    await assert_is_light(page)
