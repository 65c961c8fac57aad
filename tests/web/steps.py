"""What a person does in the app, again and again."""

from pathlib import Path
from urllib.parse import urlencode

from playwright.async_api import expect

from tests.integration.package.zips import DAY, EMS_LOG, ended_task, put_log

PASSWORD = "correct horse"


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def link(scope, name):
    return scope.get_by_role("link", name=name, exact=True)


def field(scope, label):
    return scope.get_by_label(label, exact=True)


def dialog(page):
    """The one on top."""
    return page.get_by_role("dialog").last


def summary(page):
    return page.get_by_role("region", name="Summary")


def rows(scope):
    return scope.locator("tbody tr")


def cell(page, site, date):
    return page.get_by_role("gridcell", name=f"{site.serial} {date}")


def cut_short(site, date, count):
    """From now on, the upstream gives only the day's first rows of power flow."""
    whole = site.content("power-flow", date)
    arrays = {name: values[:count] for name, values in whole.items() if name.endswith("Array")}
    site.put("power-flow", date, {"index": count, **arrays})


def device_page(device):
    return f"/devices/show?{urlencode({'id': device})}"


async def confirm(scope, name):
    """Press a button, and then the one of the same name that its question has."""
    await button(scope, name).first.click()
    page = getattr(scope, "page", scope)
    question = page.get_by_role("dialog", name=name, exact=True)
    await button(question, name).click()
    await expect(question).to_have_count(0)


async def saved_by(page, control):
    """The name and path of the file that a click saves."""
    async with page.expect_download() as started:
        await control.click()
    download = await started.value
    return download.suggested_filename, Path(await download.path())


async def previewing(visit, user, site, name, data):
    """A page that shows the preview of a file which the upstream has stored."""
    put_log(site, DAY, data, name)
    task = await ended_task(user, site, kinds=EMS_LOG)
    page = await visit(f"/tasks/{task.id}?tab=files")
    await button(page, name).click()
    return page


async def sign_in(page, name, password):
    await page.get_by_role("textbox", name="Name").fill(name)
    await page.get_by_role("textbox", name="Password").fill(password)
    await page.keyboard.press("Enter")


def division(scope):
    return scope.get_by_role("combobox", name="Division")


def suggestions(page):
    return page.get_by_role("listbox").get_by_role("option")


async def choose_file(page, content):
    file = {"name": "chosen.csv", "mimeType": "text/csv", "buffer": content}
    await page.locator("input[type=file]").set_input_files(file)
