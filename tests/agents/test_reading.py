"""Rows, statistics, lines, archives and links."""

import hashlib
import statistics

import pytest

from tests.agents.agent import DAY, address, over_http, said, scope
from tests.support.content import File, tar_gz

LIMIT = 50_000


async def stored_messages(agent, site, texts):
    model = site.content("mqtt-log", DAY, sub_type="201")[0]
    site.put("mqtt-log", DAY, [model | {"logData": text} for text in texts], sub_type="201")
    await agent.fetch(scope(site, "mqtt-log", sub_types=[201]))
    return address(site, "mqtt-log", sub_type=201)


async def stored_archive(agent, site, members):
    site.put("ems-log", DAY, File("logs.tar.gz", tar_gz(members)), sub_type="EmsRunLog")
    await agent.fetch(scope(site, "ems-log", sub_types=["EmsRunLog"]))
    return address(site, "ems-log", sub_type="EmsRunLog")


async def test_pages_of_rows_add_up_to_the_day(agent, upstream):
    site = upstream.add_site(minutes_per_point=2)
    await agent.fetch(scope(site))
    suns, page = [], {"next_offset": 0}
    while "next_offset" in page:
        page = await agent("read_rows", **address(site), offset=page["next_offset"], limit=1000)
        assert agent.last_size < LIMIT
        assert ("Cut" in said(page)) == ("next_offset" in page)
        suns += [row[page["columns"].index("powerSun")] for row in page["rows"]]
    assert suns == site.content("power-flow", DAY)["powerSunArray"]


async def test_a_time_window_is_on_the_sites_clock_unless_it_has_an_offset(agent, upstream):
    site = upstream.add_site(zone="Asia/Tokyo", minutes_per_point=60)
    await agent.fetch(scope(site))
    where = address(site, columns=["deviceTimeLocal", "deviceTimeUtc"])
    for start, end in (
        ("22:00", "24:00"),
        (f"{DAY}T22:00:00", "23:00:01"),
        (f"{DAY}T13:00:00Z", f"{DAY}T16:00:00+01:00"),
    ):
        assert (await agent("read_rows", **where, start_time=start, end_time=end))["rows"] == [
            [f"{DAY}T22:00:00", f"{DAY}T13:00:00Z"],
            [f"{DAY}T23:00:00", f"{DAY}T14:00:00Z"],
        ]
    for wrong, message in (
        ({"start_time": "noon"}, "start_time: 'noon' is not a time"),
        ({"start_time": "9:00", "end_time": "8:00"}, "end_time: is before"),
        ({"columns": ["1; DROP"]}, "is not a column; choose from deviceTimeLocal"),
        ({"kind": "ems-log"}, "sub_type: ems-log needs a logType; choose from EmsRunLog"),
    ):
        assert message in await agent.refusal("read_rows", **where | wrong)
    assert "Use read_rows" in await agent.refusal("read_lines", **address(site))


async def test_statistics_cover_the_window_and_survive_extreme_values(agent, site):
    content = site.content("power-flow", DAY)
    content["socArray"] = [1.5e308, 1.5e308, "NaN", "inf", None]
    site.put("power-flow", DAY, content)
    await agent.fetch(scope(site))
    found = await agent("summarise_rows", **address(site), end_time="12:00")
    loads = content["powerLoadArray"][:12]
    assert found["columns"]["powerLoad"] == pytest.approx(
        {
            "values": 12,
            "min": min(loads),
            "max": max(loads),
            "mean": statistics.mean(loads),
            "median": statistics.median(loads),
            "standard_deviation": statistics.pstdev(loads),
            "sum": sum(loads),
        }
    )
    soc = found["columns"]["soc"]
    assert (soc["values"], soc["without_value"], soc["mean"]) == (2, 10, 1.5e308)
    assert found["columns"]["deviceTimeLocal"]["max"] == f"{DAY}T11:00:00"
    read = await agent("read_rows", **address(site), columns=["soc"], offset=2, limit=3)
    assert read["rows"] == [["nan"], ["inf"], [None]]


async def test_awkward_text_is_shown_cut_counted_and_searched(agent, site):
    texts = ["a\0b", "lone \ud800", "€" * 100_000 + "needle", "\0" * 100_000, "50%", "50%"]
    where = await stored_messages(agent, site, texts) | {"columns": ["logDataRaw"]}
    read = await agent("read_rows", **where, max_cell_bytes=10)
    assert [text for [text] in read["rows"][:3]] == [
        "a\0b",
        "lone \ufffd\ufffd\ufffd",
        "€€€…[300006 bytes]",
    ]
    assert "max_cell_bytes" in said(read)
    for search, count in (("needle", 1), ("%", 2), ("a\0", 1), ("' OR true --", 0)):
        assert (await agent("read_rows", **where, search=search))["matching_rows"] == count
    await agent("read_rows", **where, offset=3, max_cell_bytes=16_000)
    assert agent.last_size < LIMIT
    column = (await agent("summarise_rows", **where))["columns"]["logDataRaw"]
    assert (column["distinct"], column["most_common"][0]) == (5, ["50%", 2])


async def test_a_log_in_an_archive_is_read_by_line_range_and_searched(agent, site):
    log = "".join(f"{'ERROR' if n % 1000 == 0 else 'fine'} {n}\r\n" for n in range(1, 200_001))
    where = await stored_archive(agent, site, {"./log/run.log": log.encode()})
    [member] = (await agent("list_archive", **where))["members"]
    assert (member["path"], member["size"]) == ("log/run.log", len(log))
    assert "list_archive" in await agent.refusal("read_lines", **where)
    assert "list_archive" in await agent.refusal("read_lines", **where, member="other.log")

    where["member"] = member["path"]
    read = await agent("read_lines", **where, start_line=150_000, limit=2)
    assert read["lines"] == ["150000: ERROR 150000", "150001: fine 150001"]
    assert (read["total_lines"], read["next_start_line"]) == (200_000, 150_002)
    found = await agent("read_lines", **where, search="error", limit=150)
    rest = await agent("read_lines", **where, search="error", start_line=found["next_start_line"])
    assert found["matching_lines"] == 200
    assert found["lines"] + rest["lines"] == [f"{n}: ERROR {n}" for n in range(1000, 200_001, 1000)]
    assert "next_start_line" not in rest


async def test_huge_lines_other_encodings_and_binary_members_are_handled(agent, site):
    members = {
        "huge.log": b"\0" * 50 + b"x" * 3_000_000 + b"needle" + b"y" * 100,
        "nuls.log": b"start" * 2000 + b"\n" + b"\0" * 20_000 + b"end",
        "chinese.log": "故障\n".encode("gb18030"),
        "wave.dat": bytes(range(256)) * 10,
    }
    where = await stored_archive(agent, site, members)
    found = await agent("read_lines", **where, member="huge.log", search="NEEDLE")
    assert "xxneedleyy" in found["lines"][0]
    assert "of 3000156]" in found["lines"][0]
    assert "shown in part" in said(found)
    await agent("read_lines", **where, member="nuls.log", start_line=2, max_line_length=16_000)
    assert agent.last_size < LIMIT
    assert "did not decode" in said(await agent("read_lines", **where, member="chinese.log"))
    read = await agent("read_lines", **where, member="chinese.log", encoding="gb18030")
    assert read["lines"] == ["1: 故障"]
    assert "binary" in await agent.refusal("read_lines", **where, member="wave.dat")


async def test_pages_of_a_large_archive_add_up(agent, site):
    names = [f"{'folder/' * 12}{number}.log" for number in range(400)]
    where = await stored_archive(agent, site, dict.fromkeys(names, b"x"))
    seen, page = [], {"next_page_token": ""}
    while "next_page_token" in page:
        page = await agent("list_archive", **where, limit=1000, page_token=page["next_page_token"])
        assert agent.last_size < LIMIT
        seen += [member["path"] for member in page["members"]]
    assert seen == names


async def test_a_link_downloads_that_one_file_without_a_header(stack, either, site):
    log = await stored_archive(either, site, {"a b.log": b"hello"})
    await either.fetch(scope(site))
    nobody = stack.http()
    for where, begins in (
        (address(site, format="json"), b'{"document"'),
        (log, b"\x1f\x8b"),
        (log | {"member": "a b.log"}, b"hello"),
    ):
        link = await either("get_download_link", **where)
        content = (await nobody.get(link["url"])).content
        assert content.startswith(begins)
        assert hashlib.sha256(content).hexdigest() == link["sha256"]
    assert (await nobody.get(link["url"].replace("member=a", "member=b"))).status_code == 401
    assert "comes as html" in await either.refusal("get_download_link", **address(site), format="x")


async def test_a_kind_declared_in_configuration_is_read_like_any_other(new_stack, tmp_path):
    odd = '功率 "kW"; --'
    header = 'at,"功率 ""kW""; --",n,ok\n'
    rows = f"{DAY} 02:30,-3.5,9007199254740993,true\n{DAY} 03:30,,1,true\n"
    (tmp_path / "all.csv").write_text(header + rows)
    (tmp_path / "sites.csv").write_text("serial,zone\nA,Europe/Rome\n")
    columns = {"at": "time", odd: "number", "n": "integer", "ok": "boolean"}
    share = {"type": "files", "folder": tmp_path, "kinds": {"meter": {"path": "all.csv"}}}
    async with new_stack(
        sites={"file": tmp_path / "sites.csv"},
        kinds={"meter": {"columns": columns}},
        sources={"default": {"contract": False}, "share": share},
    ) as stack:
        token = (await stack.admin.tokens.create("USER_AI")).token
        async with over_http(stack.url, token) as agent:
            [kind] = (await agent("list_kinds", kind="meter"))["kinds"]
            await agent.fetch(scope("A", "meter"))
            where = {"kind": "meter", "site": "A", "date": DAY, "columns": [odd, "n", "ok"]}
            read = await agent("read_rows", **where, end_time="03:00")
            summary = (await agent("summarise_rows", **where))["columns"]
    assert kind["columns"][odd] == "number"
    assert read["rows"] == [[-3.5, 9007199254740993, True]]
    assert (summary[odd]["without_value"], summary["ok"]["most_common"]) == (1, [[True, 2]])
    assert summary["n"]["max"] == 9007199254740993
