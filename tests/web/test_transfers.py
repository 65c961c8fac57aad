"""Downloads in ranges. The audit log is the server's own record of each range that it sent."""

import hashlib
import random
from collections import Counter
from pathlib import Path

import pytest
from playwright.async_api import expect

from datadownload.errors import ResourceExhausted
from datadownload_gateway.refusals import error_json
from tests.integration.package.zips import DAY, EMS_LOG, ended_package, ended_task, put_log
from tests.support.waiting import eventually
from tests.web.steps import button, saved_by

PART = 10_000_000
FILE = "**/file?signature=*"


async def package_of(user, site, parts):
    dice = random.Random(parts)
    put_log(site, DAY, b"".join(dice.randbytes(PART // 2) for _ in range(2 * parts - 1)))
    return await ended_package(user, await ended_task(user, site, kinds=EMS_LOG))


def index_of(route):
    return int(route.request.headers["range"].removeprefix("bytes=").partition("-")[0]) // PART


def sha256_of(path):
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stored_parts(page):
    return page.evaluate("""() => new Promise((resolve) => {
        indexedDB.open("datadownload").onsuccess = ({ target: { result: database } }) => {
            database.transaction("parts").objectStore("parts").count().onsuccess = (event) =>
                resolve(event.target.result);
            database.close();
        };
    })""")


class Dam:
    """Holds the page's requests for the parts from `level` on, before they reach the server."""

    def __init__(self, level):
        self.level = level
        self.held = []

    async def handle(self, route):
        if index_of(route) < self.level:
            await route.continue_()
        else:
            self.held.append(route)


@pytest.fixture(scope="module")
async def hasty(new_stack):
    async with new_stack(accounts={"link_ttl": 3}) as stack:
        yield stack


@pytest.fixture(scope="module")
async def small(stack, upstream):
    """A user, and a package of two parts."""
    user = await stack.user()
    return user, await package_of(user, upstream.add_site(), 2)


@pytest.mark.parametrize("parts", [3, pytest.param(36, marks=pytest.mark.large)])
async def test_a_download_outlasts_a_reload_and_an_expired_link(visit, hasty, site, parts):
    async def dammed():
        await eventually(lambda: stored_parts(page), equals=dam.level)
        await eventually(lambda: len(dam.held), equals=min(6, parts - dam.level))
        await expect(page.get_by_role("button", name="Pause")).to_have_text(
            f"{100 * dam.level * PART // package.size}%"
        )

    async def status_of(url):
        return (await anonymous.head(url)).status_code

    async def ranges_sent():
        entries = hasty.admin.audit.list(action="package.download", target=package.id)
        return Counter([entry.detail async for entry in entries])

    user, anonymous, dam = await hasty.user(), hasty.http(), Dam(parts // 3)
    package = await package_of(user, site, parts)
    page = await visit("/downloads", who=user, url=hasty.url)
    await page.route(FILE, dam.handle)
    await button(page, "Download").click()
    await dammed()

    dam.held, dam.level = [], 2 * parts // 3
    await page.reload()
    await dammed()
    waiting, dam.level = dam.held, parts
    for route in waiting:
        await eventually(lambda: status_of(route.request.url), equals=401)  # noqa: B023
    async with page.expect_download(timeout=120_000) as started:
        for route in waiting:
            await route.continue_()
            assert (await route.request.response()).status == 401

    assert sha256_of(await (await started.value).path()) == package.sha256
    offsets = ["", *(f" from byte {index * PART}" for index in range(1, parts))]
    await eventually(ranges_sent, equals=Counter(package.file_name + at for at in offsets))


@pytest.mark.large
async def test_a_second_tab_waits_for_the_first_and_takes_over(visit, small):
    user, package = small
    first, dam, asked = await visit("/downloads", who=user), Dam(1), []
    await first.route(FILE, dam.handle)
    await button(first, "Download").click()
    await eventually(lambda: stored_parts(first), equals=1)
    second = await first.context.new_page()
    second.on("request", lambda sent: "range" in sent.headers and asked.append(sent))
    await second.goto(first.url)
    await expect(second.get_by_role("button", name="Pause")).to_be_visible()
    assert not asked

    async with second.expect_download() as started:
        await first.close()

    assert (sha256_of(await (await started.value).path()), len(asked)) == (package.sha256, 1)


async def test_a_short_part_and_a_dropped_one_are_fetched_again(visit, small):
    user, package = small
    page, tries = await visit("/downloads", who=user), Counter()

    async def spoil_the_first_try(route):
        tries[index := index_of(route)] += 1
        if tries[index] > 1:
            await route.continue_()
        else:
            await (route.abort() if index else route.fulfill(status=206, body=b"short"))

    await page.route(FILE, spoil_the_first_try)
    _, path = await saved_by(page, button(page, "Download"))

    assert (sha256_of(path), tries) == (package.sha256, {0: 2, 1: 2})


async def test_a_part_waits_while_the_users_other_downloads_hold_every_place(visit, small):
    user, package = small
    page, tries = await visit("/downloads", who=user), Counter()
    refusal = error_json(ResourceExhausted("no room", reason="TOO_MANY_STREAMS"))

    async def refuse_more_often_than_a_part_may_fail(route):
        tries[index := index_of(route)] += 1
        await (route.continue_() if tries[index] > 6 else route.fulfill(status=429, body=refusal))

    await page.route(FILE, refuse_more_often_than_a_part_may_fail)
    _, path = await saved_by(page, button(page, "Download"))

    assert sha256_of(path) == package.sha256


async def test_a_file_with_the_wrong_hash_is_not_saved(visit, small):
    user, package = small
    page, saved = await visit("/downloads", who=user), []
    page.on("download", saved.append)

    async def blank_the_last_part(route):
        blank = bytes(package.size - PART)
        await (route.fulfill(status=206, body=blank) if index_of(route) else route.continue_())

    await page.route(FILE, blank_the_last_part)
    await button(page, "Download").click()
    await expect(page.get_by_text("did not match its SHA-256")).to_be_visible()
    assert not saved

    await page.unroute(FILE)
    _, path = await saved_by(page, button(page, "Resume 0%"))
    assert sha256_of(path) == package.sha256


async def test_parts_stay_in_memory_when_the_quota_is_short(visit, stack, small):
    user, package = small
    page = await visit("/downloads", who=user)
    tools = await page.context.new_cdp_session(page)
    await tools.send("Storage.overrideQuotaForOrigin", {"origin": stack.url, "quotaSize": 100_000})

    _, path = await saved_by(page, button(page, "Download"))

    assert (sha256_of(path), await stored_parts(page)) == (package.sha256, 0)


async def test_a_pause_outlasts_a_reload_and_signing_out_leaves_no_part(visit, small):
    user, package = small
    page, dam = await visit("/downloads", who=user), Dam(1)
    await page.route(FILE, dam.handle)
    await button(page, "Download").click()
    await eventually(lambda: stored_parts(page), equals=1)

    await page.get_by_role("button", name="Pause").click()
    await expect(page.get_by_role("button", name="Resume")).to_be_visible()
    await page.reload()
    await expect(button(page, f"Resume {100 * PART // package.size}%")).to_be_visible()
    await button(page, user.name).click()
    await page.get_by_role("menuitem", name="Sign out").click()

    await expect(button(page, "Sign in")).to_be_visible()
    assert await stored_parts(page) == 0


@pytest.mark.large
async def test_parts_may_come_straight_from_the_object_store(visit, new_stack, site):
    async with new_stack(packages={"presigned_links": True}) as stack:
        user, store, asked = await stack.user(), str(stack.settings.s3.url), []
        package = await package_of(user, site, 2)
        page = await visit("/downloads", who=user, url=stack.url, also=[store])
        page.on("response", lambda reply: reply.url.startswith(store) and asked.append(reply))

        _, path = await saved_by(page, button(page, "Download"))

        assert sha256_of(path) == package.sha256
        assert [reply.status for reply in asked] == [206, 206]
