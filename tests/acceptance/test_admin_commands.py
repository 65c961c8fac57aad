"""`datadownload document`, `user`, `token` and `audit`."""

from dataclasses import replace
from pathlib import Path

from tests.integration.package.zips import DAY, EMS_LOG, NEXT_DAY, ended_task, put_log
from tests.support.content import tar_gz
from tests.support.waiting import eventually


async def test_the_catalogue_is_browsed_and_its_files_saved(stack, admin_cli, user, site):
    log = put_log(site, DAY, tar_gz({"log/a.txt": b"first"}))
    task = await ended_task(user, site, kinds=[EMS_LOG, "fault-record:0"])
    listed = await admin_cli.table("document", "list", "--site", site.serial, "--state", "frozen")
    archive, recordings = (row["ID"] for row in listed)
    assert (await admin_cli.fields("document", "show", archive))["File name"] == "run.tar.gz"
    [referring] = await admin_cli.table("document", "tasks", archive)
    assert (referring["ID"], referring["OWNER"]) == (task.id, user.name)

    [member] = await admin_cli.table("document", "archive", archive)
    await admin_cli("document", "save", archive, "--member", member["PATH"], "-o", "a.txt")
    assert Path("a.txt").read_bytes() == b"first"
    link = await admin_cli.line("document", "link", archive)
    assert (await stack.http().get(link)).content == log

    served = site.content("fault-record", DAY, device=site.device(0))[-1]
    entries = await admin_cli.table("document", "entries", recordings)
    [entry] = [row["ID"] for row in entries if row["NAME"] == served.name]
    assert "Error: --entry: " in await admin_cli.error("document", "save", recordings, "-o", "wave")
    await admin_cli("document", "save", recordings, "--entry", entry, "-o", "wave")
    assert Path("wave").read_bytes() == served.data


async def test_documents_in_use_are_deleted_only_by_force(admin_cli, user, site):
    await ended_task(user, site, end=NEXT_DAY)
    of_site = ("--site", site.serial)
    first, second = await admin_cli.table("document", "list", *of_site)
    assert "force" in await admin_cli.error("document", "delete", first["ID"])
    await admin_cli("document", "delete", first["ID"], "--force")

    assert "Skipped 1 that tasks" in (await admin_cli("document", "purge", *of_site)).stdout
    purge = ("document", "purge", *of_site, "--force")
    assert await admin_cli.line(*purge, "--dry-run") == "Would delete 1 document."
    assert await admin_cli.table("document", "list", *of_site) == [second]
    assert await admin_cli.line(*purge) == "Deleted 1 document."
    assert await admin_cli.table("document", "list", *of_site) == []


async def test_a_user_is_added_signs_in_changes_password_and_is_disabled(admin_cli):
    await admin_cli("user", "create", "ada", "--with-password", stdin="first password\n")
    nobody = replace(admin_cli, token="")
    ada = replace(nobody, token=await nobody.line("user", "sign-in", "ada", stdin="first password"))
    assert (await ada.fields("user", "show"))["Role"] == "user"
    assert "only an admin" in await ada.error("user", "list")

    await ada("user", "set-password", stdin="first password\nsecond password\n")
    assert "DATADOWNLOAD_TOKEN" in await ada.error("user", "show")
    assert "wrong" in await nobody.error("user", "sign-in", "ada", stdin="first password")
    ada = replace(ada, token=await nobody.line("user", "sign-in", "ada", stdin="second password"))

    await admin_cli("user", "update", "ada", "--disable", "--add-grant", "ems-log:*")
    assert await ada.error("user", "show") == "Error: the user ada is disabled"
    [row] = await admin_cli.table("user", "list", "--prefix", "AD", "--disabled")
    assert (row["NAME"], row["GRANTS"]) == ("ada", "ems-log:*")
    sign_ins = await admin_cli.table("audit", "--sign-ins", "--user", "ada")
    assert [entry["ACTION"] for entry in sign_ins] == ["sign_in", "sign_in.failed", "sign_in"]


async def test_a_token_works_until_it_is_revoked(cli):
    script = replace(cli, token=await cli.line("token", "create", "--label", "cron", "--ttl", "7d"))
    new, old = await script.table("token", "list")
    assert (new["LABEL"], old["EXPIRES"]) == ("cron", "never")
    assert new["EXPIRES"] > new["CREATED"]
    await cli("token", "revoke", new["ID"])
    assert "revoked" in await script.error("token", "list")


async def test_the_audit_log_shows_who_asked_and_who_downloaded(cli, admin_cli, user, site):
    await cli("get", site.serial, "--kind", "update-log", "-o", "out.zip")

    async def actions():
        return {row["ACTION"] for row in await admin_cli.table("audit", "--user", user.name)}

    await eventually(actions, equals={"task.create", "package.create", "package.download"})
    assert "only an admin" in await cli.error("audit")
