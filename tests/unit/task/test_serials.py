import pytest

from datadownload.errors import InvalidArgument
from datadownload_services.task.request.serials import read_serials

CLEAN = ["A-1", "0012", "a-1", "站点"]


@pytest.mark.parametrize(
    "text",
    [
        "A-1\n0012\na-1\n站点",
        "\ufeffA-1\r\n0012\r\na-1\r\n站点\r\n",
        "A-1\r0012\ra-1\r站点\r",
        "\n\n A-1\t\n\u00a00012\u3000\n \na-1\u200b\n站点\nA-1\n",
        "\ufeffA-1\n0012\n\ufeffa-1\n站点\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(text):
    assert read_serials([], text.encode()) == CLEAN


def test_typed_serials_split_on_spaces_commas_and_newlines_of_either_width():
    assert read_serials([" A-1,0012，a-1\u3000A-1\r\n", "、站点, "], b"") == CLEAN


def test_a_line_of_a_file_is_one_serial_and_none_is_a_comment():
    file = b'# A 1\nB\n"C, 2; 3"\n12" pipe\nsite\n2.0'

    assert read_serials(["B"], file) == ["B", "# A 1", "C, 2; 3", '12" pipe', "site", "2.0"]


@pytest.mark.parametrize(
    "text",
    [
        "A-1;0012；a-1; 站点;",
        '"A-1"\t="0012"\r\n“a-1”，\'站点\'',
        '"A-1","=""0012""","a-1\n站点"',
        "Serial\r\nA-1\r\n0012\r\na-1\r\n站点\r\n",
        "Town\tSN\nNew York\tA-1\nRome\t0012\n\ta-1\n\t站点\n",
    ],
)
def test_serials_may_be_pasted_from_a_spreadsheet(text):
    assert read_serials([text], b"") == CLEAN


def test_quotes_keep_a_typed_serial_whole():
    assert read_serials(['A "B, 东 2";C'], b"") == ["A", "B, 东 2", "C"]


@pytest.mark.parametrize(
    "text",
    [
        '"A-1"\n="0012"\n"=""a-1"""\n站点',
        "A-1,,\n0012;\n,,\n\ta-1\n站点,",
        "\nSerial No.\nA-1\n0012\nSerial No.\na-1\n站点",
        "序列号,\nA-1,\n0012,\na-1,\n站点,",
        'site,zone\nA-1,UTC\n="0012",\na-1\n站点,"a,\nb"',
        "sep=;\nSite;Serial Number\nRome, IT;A-1\n;0012\nx;a-1\ny;站点\n",
        ",serial\n0,A-1\n1,0012\n2,a-1\n3,站点\n",
    ],
)
def test_a_file_may_have_quotes_a_header_and_other_columns(text):
    assert read_serials([], text.encode()) == CLEAN


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("A-1,Rome\nA-2,Oslo", "line 1 has a second column, 'Rome'"),
        ("A-1\nA-2\tOslo", "line 2 has a second column, 'Oslo'"),
        ("serial\nA-1；A-2", "line 2 has a second column, 'A-2'"),
        ("Anlage\nA-1\nA-2\nA-3", "line 1: 'Anlage' looks like a header"),
        ("Fleet of 2026\n\nserial\nA-1", "line 3 is a header; remove the lines above"),
        ("SN,serial\nA,B", "'SN' and 'serial' may both be"),
        ("town,serial\nRome,", "line 2: it has no serial"),
        ("A-1\n5.414E+17", r"a spreadsheet has made a number of '5.414E\+17'"),
        ("A-1\n5,414E+17", r"a spreadsheet has made a number of '5,414E\+17'"),
        ('"A-1\nA-2', "lacks its closing quote"),
    ],
)
def test_a_file_that_would_give_wrong_serials_is_refused(text, reason):
    with pytest.raises(InvalidArgument, match=f"sitesFile: .*{reason}"):
        read_serials([], text.encode())


@pytest.mark.parametrize("text", ["A 5.414E+17", "5,414E+17", "2100123.0"])
def test_a_typed_serial_that_became_a_number_is_refused(text):
    with pytest.raises(InvalidArgument, match="sites: a spreadsheet has made a number"):
        read_serials([text], b"")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_another_encoding_is_refused_with_the_remedy(encoding):
    text = "Café\n" if encoding == "cp1252" else "A-1\n"

    with pytest.raises(InvalidArgument, match="sitesFile: is not UTF-8 text; save it as UTF-8"):
        read_serials([], text.encode(encoding))
