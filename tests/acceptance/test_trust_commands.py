"""Doubts, refreshes, revisions and the check, on the command line."""

from tests.integration.package.zips import DAY, read_zip


def half_of(content):
    return {name: v[:144] if isinstance(v, list) else v for name, v in content.items()}


async def test_a_short_day_is_reported_found_by_the_check_and_refreshed(admin_cli, cli, site):
    whole = site.content("power-flow", DAY)
    site.put("power-flow", DAY, half_of(whole))
    get = ("get", site.serial, "--from", DAY, "--to", DAY, "--kind", "power-flow")
    of_site = ("--site", site.serial)

    first = await cli(*get, "-o", "first.zip")

    assert "short (it has 144 of about 288 rows)" in first.output
    assert read_zip("first.zip").listed("doubts", "reason", "rows") == [("short", 144)]
    [doubted] = await admin_cli.table("document", "list", *of_site, "--doubtful")
    checked = await admin_cli("document", "check", *of_site)
    assert doubted["ID"] in checked.stdout
    assert "1 should be refreshed" in checked.stderr

    site.put("power-flow", DAY, whole)
    await cli(*get, "--refresh", "-o", "second.zip")

    second = read_zip("second.zip")
    assert (second.listed("files", "revision", "rows"), second.report["doubts"]) == ([(2, 288)], [])
    assert await admin_cli.table("document", "check", *of_site) == []
    revisions = await admin_cli.table("document", "revisions", doubted["ID"])
    assert [row["ID"] == doubted["ID"] for row in revisions] == [True, False]
    made = await admin_cli.line("document", "make-current", doubted["ID"])
    assert made == "Revision 1 is now current."
