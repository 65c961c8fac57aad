import zipfile

import pytest

from datadownload import VerificationError, verify
from tests.client.commands import Commands
from tests.client.samples import FILES, REPORT, report_of, zip_of

MEMBERS = list(FILES.items())
FIRST, FIRST_DATA = MEMBERS[0]
INTACT = zip_of(MEMBERS, report_of())


@pytest.fixture
def written(tmp_path):
    def write(data):
        path = tmp_path / "out.zip"
        path.write_bytes(data)
        return path

    return write


def test_an_intact_zip_gives_its_report_whatever_else_that_holds(written):
    task = {"id": "t", "state": "complete", "succeeded": 2, "skipped": 0, "failed": 0, "new": 1}
    report = verify(written(zip_of(MEMBERS, report_of(simulated=True, tasks=[task], later={}))))
    assert (report.complete, report.simulated) == (True, True)
    assert [(file.path, file.size, file.rows) for file in report.files] == [
        (path, len(data), None) for path, data in MEMBERS
    ]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a ZIP"),
        (b"<html>Sign in</html>", "not a ZIP"),
        (INTACT[:-1], "cut short"),
        (INTACT[:100], "cut short"),
        (zip_of([("a.xlsx", zip_of([("sheet", b"x")])), *MEMBERS], report_of())[:400], "cut short"),
        (zip_of(MEMBERS), f"no {REPORT}"),
        (zip_of([]), f"no {REPORT}"),
        (zip_of(MEMBERS[1:], report_of()), f"{FIRST} is missing"),
        (zip_of([*MEMBERS, ("extra", b"")], report_of()), "extra is not in the report"),
        (zip_of([*MEMBERS, MEMBERS[0]], report_of()), f"{FIRST} is in the ZIP 2 times"),
        (zip_of([*MEMBERS, (REPORT, b"{}")], report_of()), f"{REPORT} is in the ZIP 2 times"),
        (zip_of(MEMBERS, report_of() | {"files": report_of()["files"] * 2}), "in the report 2"),
        (zip_of([(FIRST, b"short"), MEMBERS[1]], report_of()), "has 5 bytes, not the 600"),
        (zip_of([(FIRST, FIRST_DATA.upper()), MEMBERS[1]], report_of()), "match its SHA-256"),
        (INTACT.replace(b"1,2", b"1,3"), "站点/日报.csv is corrupt"),
        (INTACT.replace(b'"complete"', b'"Complete"'), f"{REPORT} is corrupt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(written, data, message):
    with pytest.raises(VerificationError, match=message):
        verify(written(data))


@pytest.mark.parametrize(
    ("report", "message"),
    [
        (b"{", "not JSON"),
        (b"\xff\xfe\xfd", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        ([], "it is not an object"),
        (report_of(complete="yes"), "complete must be true or false"),
        (report_of() | {"files": None}, "files must be a list"),
        (report_of() | {"files": [7]}, r"files\[0\] is not an object"),
        (report_of() | {"files": [{"path": "a", "size": "1"}]}, r"files\[0\].size must be a whole"),
        (report_of() | {"files": [{"path": "a", "size": True}]}, "size must be a whole"),
        (report_of(failures=[{"site": "A"}]), "complete, yet lists failures"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_report_is_named(written, report, message):
    with pytest.raises(VerificationError, match=f"malformed: .*{message}"):
        verify(written(zip_of(MEMBERS, report)))


def test_no_changed_byte_crashes_it_or_passes_with_other_contents(written):
    intact = zip_of(MEMBERS, report_of(), zipfile.ZIP_DEFLATED)
    for at in range(len(intact)):
        for bits in (0x01, 0xFF):
            path = written(intact[:at] + bytes([intact[at] ^ bits]) + intact[at + 1 :])
            try:
                verify(path)
            except VerificationError:
                continue
            with zipfile.ZipFile(path) as archive:
                assert {name: archive.read(name) for name in FILES} == FILES


def test_many_problems_make_a_short_message(written):
    report = report_of({f"file-{number}": b"" for number in range(1000)})
    with pytest.raises(VerificationError, match=r"file-4 is missing; and 995 more$"):
        verify(written(zip_of([], report)))


async def test_the_command_accepts_gaps_and_lists_a_bounded_number(written):
    failures = [{"site": f"S{n}", "reason": "\x1b[2Jno\n" + "x" * 5000} for n in range(500)]
    empty = [{"site": "EMPTY", "kind": "power-flow", "date": "2026-09-10", "final": True}]
    report = report_of(complete=False, simulated=True, failures=failures, empty=empty)
    printed = (await Commands()("verify", written(zip_of(MEMBERS, report)))).stdout
    for expected in (
        "intact but incomplete: 2 files",
        "simulated",
        "EMPTY power-flow 2026-09-10",
        r"S0: \x1b[2Jno\n",
        "and 480 more",
    ):
        assert expected in printed
    assert len(printed) < 10_000


async def test_the_command_fails_in_one_line(written, tmp_path):
    assert "cut short" in await Commands().error("verify", written(INTACT[:-30]))
    assert "No such file" in await Commands().error("verify", tmp_path / "absent.zip")
    assert "Is a directory" in await Commands().error("verify", tmp_path)
