"""Nothing but the app's own code runs with its origin, or acts with its cookie."""

from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from playwright.async_api import expect

from datadownload_gateway import cookie
from tests.integration.package.zips import API, DAY, EMS_LOG, ended_task, put_log
from tests.support.content import tar_gz
from tests.support.waiting import collect
from tests.web.steps import PASSWORD, button, dialog, field, previewing, sign_in

MARKUP = "<img src=x onerror=top.ran=1><svg onload=top.ran=1>"
PROBE = b"""<body><script>
const tried = async (act) => { try { await act(); return "allowed"; } catch { return "refused"; } };
Promise.all([
  () => top.document.querySelector("#root").id,
  () => document.cookie,
  () => localStorage.length,
  () => fetch("/api/dataDownload/users/me", { mode: "no-cors", credentials: "include" }),
].map(tried)).then((ends) => { document.body.textContent = [origin, ...ends].join(" "); });
</script>"""
CONTAINED = "null refused refused refused refused"


async def test_markup_in_names_descriptions_and_logs_stays_text(visit, user, upstream):
    site = upstream.add_site(serial=upstream.new_serial("<svg/onload=top.ran=1>"))
    row = site.content("mqtt-log", DAY, sub_type="201")[0]
    site.put("mqtt-log", DAY, [{**row, "logData": MARKUP}], sub_type="201")
    put_log(site, DAY, tar_gz({f"{MARKUP}.log": MARKUP.encode()}), f"{MARKUP}.tar.gz")
    task = await ended_task(user, site, kinds=["mqtt-log:201", EMS_LOG])
    await user.tasks.describe(task.id, MARKUP)
    page = await visit("/tasks")

    async def assert_is_text(locator):
        await expect(locator).to_contain_text(MARKUP)
        assert await page.locator("[onerror], [onload]").count() == 0

    await assert_is_text(page.get_by_role("table"))
    await page.get_by_role("link", name=MARKUP).click()
    await assert_is_text(page.get_by_role("heading", level=1))
    await expect(page.get_by_role("rowheader")).to_have_text(site.serial)
    await page.get_by_role("gridcell").click()
    await button(page, f"{MARKUP}.tar.gz").click()
    await assert_is_text(dialog(page).get_by_role("list"))
    await field(page, "Search").fill("<img")
    await expect(page.locator("mark")).to_have_text("<img")
    await assert_is_text(dialog(page).get_by_role("grid"))
    await page.keyboard.press("Escape")
    await button(page, f"{DAY}.xlsx").click()
    await assert_is_text(dialog(page).get_by_role("grid"))
    assert await page.evaluate("self.ran") is None


async def test_an_upstream_page_runs_in_an_origin_of_its_own(visit, user, site):
    page = await previewing(visit, user, site, "report.html", PROBE)
    await expect(page.frame_locator("iframe").locator("body")).to_have_text(CONTAINED)

    # Outside the frame, only the reply's own headers contain it.
    await page.goto(await page.locator("iframe").get_attribute("src"))
    await expect(page.locator("body")).to_have_text(CONTAINED)


@asynccontextmanager
async def other_site(host):
    async def blank(request):
        return web.Response(text="<body></body>", content_type="text/html")

    app = web.Application()
    app.router.add_get("/", blank)
    async with TestServer(app, host=host) as server:
        yield str(server.make_url("/"))


# For cookies, another port of the same host is the same site.
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_another_site_can_change_nothing(visit, stack, site, host):
    user = await stack.user(password=PASSWORD)
    task = await ended_task(user, site)
    async with other_site(host) as elsewhere:
        page = await visit("/tasks", who=None, also=[elsewhere])
        await sign_in(page, user.name, PASSWORD)
        await expect(button(page, user.name)).to_be_visible()
        tokens = await collect(user.tokens.list())
        await page.goto(elsewhere)

        ends = await page.evaluate(
            """async ([url, api, id, header]) => {
                const send = (path, options) => fetch(url + path, {
                    method: "POST", credentials: "include", ...options,
                }).then((reply) => reply.type, () => "blocked");
                const body = JSON.stringify({ ids: [id] }), headers = { [header]: "1" };
                return [
                    await send(`${api}/tasks:batchDelete`, { mode: "no-cors", body }),
                    await send(`${api}/tasks:batchDelete`, { headers, body }),
                    await send(`${api}/tasks/${id}`, { method: "DELETE" }),
                    await send("/api/session", { method: "DELETE", headers }),
                ];
            }""",
            [stack.url, API, task.id, cookie.CSRF_HEADER],
        )
        action = f"{stack.url}{API}/users/me/tokens"
        await page.set_content(f"<form method=post action={action}><button>Go</button></form>")
        async with page.expect_response(action) as posted:
            await button(page, "Go").click()

    assert ends == ["opaque", "blocked", "blocked", "blocked"]
    assert (await posted.value).status == 401
    assert (await user.tasks.get(task.id)).id == task.id
    assert await collect(user.tokens.list()) == tokens


@pytest.mark.large
async def test_the_app_works_under_a_proxys_path_prefix(visit, stack, site):
    user, gateway = await stack.user(password=PASSWORD), stack.http()
    await ended_task(user, site)

    async def forward(request):
        path, body = request.raw_path.removeprefix("/data"), await request.read()
        reply = await gateway.request(request.method, path, headers=request.headers, content=body)
        gateway.cookies.clear()
        dropped = ("content-encoding", "content-length", "transfer-encoding")
        headers = {name: value for name, value in reply.headers.items() if name not in dropped}
        return web.Response(status=reply.status_code, headers=headers, body=reply.content)

    app = web.Application()
    app.router.add_route("*", "/data/{path:.*}", forward)
    async with TestServer(app) as proxy:
        origin = str(proxy.make_url("")).rstrip("/")
        page = await visit("/tasks", who=None, url=f"{origin}/data", also=[f"blob:{origin}"])
        await sign_in(page, user.name, PASSWORD)
        await field(page, "Select all on this page").check()
        await button(page, "Download").click()
        await button(dialog(page), "Download").click()

        await expect(dialog(page)).to_contain_text("Verified")
        assert [each["path"] for each in await page.context.cookies()] == ["/data/api"]
