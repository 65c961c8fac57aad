from playwright.async_api import expect

from tests.integration.package.zips import DAY, LAST_DAY, NEXT_DAY, ended_task
from tests.support.waiting import collect
from tests.web.steps import button, confirm, dialog, field, rows, saved_by


async def test_an_admin_inspects_and_force_deletes_a_document_in_use(visit, stack, user, site):
    site.put("power-flow", NEXT_DAY, None)
    task = await ended_task(user, site, end=NEXT_DAY)
    await user.tasks.describe(task.id, "Needs it")
    document, _ = await collect(stack.admin.documents.list(site=site.serial))
    page = await visit(f"/files?site={site.serial}", who=stack.admin)
    await expect(rows(page)).to_contain_text(["288 rows", "Empty"])

    await field(page, "Content").select_option(label="Has data")
    await expect(rows(page)).to_have_count(1)
    await button(page, "Power flow").click()
    for fact in (document.request_key, document.sha256, "UTC · IANA name", "Needs it"):
        await expect(dialog(page)).to_contain_text(fact)
    await button(page, f"{DAY}.html").click()
    await expect(page.frame_locator("iframe").get_by_role("heading")).to_contain_text(site.serial)
    await page.keyboard.press("Escape")
    owners = await visit(f"/tasks/{task.id}?tab=files")
    await expect(button(owners, f"{DAY}.html")).to_be_visible()
    await confirm(page, "Force delete")

    await expect(page.get_by_text("Nothing matches these filters.")).to_be_visible()
    await button(owners, f"{DAY}.html").click()
    await expect(dialog(owners)).to_contain_text("An admin has deleted this document.")


async def test_a_recording_is_saved_from_the_catalogue(visit, stack, user, site):
    await ended_task(user, site, kinds="fault-record:0")
    recording = site.content("fault-record", DAY, device=site.device(0))[2]
    page = await visit(f"/files?device={site.device(0)}", who=stack.admin)

    await button(page, "Fault records").click()
    _, path = await saved_by(page, button(page, f"Download {recording.name}"))

    assert path.read_bytes() == recording.data


async def test_deleting_by_filter_spares_what_is_in_use_unless_forced(visit, stack, user, site):
    await user.tasks.delete((await ended_task(user, site, end=LAST_DAY)).id)
    await ended_task(user, site)
    page = await visit(f"/files?site={site.serial}", who=stack.admin)

    await button(page, "Delete matching").click()
    await button(page, "Delete 2 documents").click()
    await expect(rows(page)).to_have_count(1)
    await expect(rows(page)).to_contain_text(DAY)

    await button(page, "Delete matching").click()
    await page.get_by_label("Also delete those that tasks refer to").check()
    await button(page, "Delete 1 document").click()
    await expect(rows(page)).to_have_count(0)
    assert not await collect(stack.admin.documents.list(site=site.serial))
