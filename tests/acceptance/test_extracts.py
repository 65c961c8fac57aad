"""Geodatabase extracts from the command line, which is the blocking SDK."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from datadownload import v1
from tests.client.commands import Commands
from tests.support.geo import unpack
from tests.support.waiting import eventually

# With a quote and a slash, which have to survive a route's path.
EAST = "98'/east"
MAPPING = f"code;name;data_code\n{EAST};东区;990102001\n{EAST};;990202003\n"


@pytest.fixture
def stack(geo_stack):
    return geo_stack


async def test_an_admin_sets_a_dataset_up_and_a_user_extracts_from_it(stack, url, user):
    admin, cli = Commands(url, stack.admin_token), Commands(url, user.token)
    name = f"Land of {user.name}"
    source = ("--category", "core", "--source", "demo.gdb", "--division-field")
    assert "--division-field: " in await admin.error("dataset", "create", name, *source, "none")
    await admin("dataset", "create", name, *source, "township", "--subtype", "soil")
    assert "grant" in await cli.error("extract", "run", name, EAST)
    changes = ("--add-grant", user.name, "--shared-layer", "land_uses", "--format", "gpkg")
    await admin("dataset", "update", name, *changes)
    assert name in [row["NAME"] for row in await cli.table("dataset", "list", "--category", "core")]

    Path("divisions.csv").write_text(MAPPING, encoding="gbk")
    importing = ("division", "import", "divisions.csv")
    assert "encoding" in await admin.error(*importing)
    assert (await admin.json(*importing, "--encoding", "gbk", "--dry-run"))["addedCount"] == 1
    assert "is not mapped" in await cli.error("extract", "run", name, EAST)
    assert (await admin.line(*importing, "--encoding", "gbk")).startswith("1 added, 0 changed")
    assert [row["code"] for row in await cli.json("division", "list", "东")] == [EAST]

    lines = (await cli("extract", "run", name, EAST, "-o", "east.zip")).stdout.splitlines()
    assert lines[1:3] == [
        "It holds 62 features in 3 layers.",
        "Left out, for lack of the division field: survey_notes",
    ]
    assert unpack(stack.seven_zip, "east.zip", lines[3].removeprefix("Password: "), "east")
    report = json.loads(Path("east/ExtractReport.json").read_text())
    with closing(sqlite3.connect(Path("east", report["path"]))) as clip:
        townships = clip.execute("SELECT township, count(*) FROM parcels GROUP BY 1").fetchall()
    assert townships == [("990102001", 25), ("990202003", 25)]

    [record] = await eventually(lambda: cli.table("extract", "records", "--dataset", name))
    assert (record["STATE"], record["DIVISION"], record["FEATURES"]) == ("complete", EAST, "62")
    [row] = await admin.table("extract", "statistics", "--user", user.name)
    assert (row["CATEGORY"], row["SUBTYPE"], row["DOWNLOADS"]) == ("core", "soil", "1")

    shown = await admin.fields("dataset", "update", name, "--no-shared-layers", "--disable")
    assert (shown["Subtype"], shown["Formats"], shown["Downloads"]) == ("soil", "gpkg", "1")
    assert (shown["Disabled"], "Shared layers" in shown) == ("yes", False)
    await admin("division", "delete", EAST)
    await admin("dataset", "delete", name)
    assert await admin.table("division", "list", "98") == []
    assert name not in (await admin("dataset", "list")).stdout


async def test_an_extract_is_a_package_whose_password_only_its_owner_sees(stack, user, cli):
    admin = Commands(stack.url, stack.admin_token)
    old = (await stack.dataset(category=v1.DATASET_CATEGORY_CORE_OLD)).id
    await admin("division", "set", "970102", "990103002", "--name", "Hilltop")
    shown = await admin.fields("user", "update", user.name, "--division", "970100")
    assert shown["Division"] == "970100"
    assert "does not contain" in await cli.error("extract", "run", old, "990200")
    offered = await cli.table("division", "list", "--dataset", old)
    assert [row["CODE"] for row in offered] == ["970102"]

    job = await cli.line("extract", "run", old, "970102", "--priority", 7, "--no-wait")
    saved = await cli("package", "download", job, "-o", ".")
    shown = await cli.fields("package", "show", job)
    assert (shown["Division"], shown["Priority"]) == ("970102 Hilltop", "7")
    assert saved.stdout.endswith(f"Password: {shown['Password']}\n")
    assert unpack(stack.seven_zip, shown["File"], shown["Password"], "hilltop")

    assert [row["ID"] for row in await cli.table("package", "list", "--type", "extract")] == [job]
    assert "Password" not in await admin.fields("package", "show", job)
    assert "only its owner" in (await admin("package", "download", job, "-o", "copy.zip")).stderr
    await admin("division", "delete", "970102")


async def test_an_extract_with_no_feature_says_so(stack, url, user):
    cli, dataset = Commands(url, user.token), await stack.dataset()
    await stack.admin.divisions.set("sea", ["000"])
    said = f"{dataset.name} has no features in division sea, so this extract is empty."

    assert said in (await cli("extract", "run", dataset.name, "sea", "-o", "sea.zip")).stdout
    [job] = await cli.json("package", "list")
    assert said in (await cli.fields("package", "show", job["id"]))["Empty"]
