import io
import math
import re
import shutil
import subprocess
import time
import zipfile
from datetime import datetime, timedelta
from xml.etree import ElementTree

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datadownload_services.formats.sheet import Column, Sheet
from datadownload_services.formats.xlsx import write_xlsx

TEXT = Column("Text", 30)
NUMBER = Column("Number", 10)
TIME = Column("Time", 20)
MAIN = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"


def render(*sheets, **options):
    out = io.BytesIO()
    write_xlsx(out, sheets, **options)
    return out.getvalue()


def load(data, **options):
    return openpyxl.load_workbook(io.BytesIO(data), **options)


def one_column(column, values):
    return render(Sheet("Log", [column], [[values]]))


def cells(column, values):
    return [row[0] for row in load(one_column(column, values)).active.iter_rows(min_row=2)]


def read_back(column, values):
    return [cell.value for cell in cells(column, values)]


def texts_by_the_standard(data):
    """The text cells below a one-column header, with `_xHHHH_` decoded in each run."""
    with zipfile.ZipFile(io.BytesIO(data)) as package:
        root = ElementTree.fromstring(package.read("xl/worksheets/sheet1.xml"))

    def decode(run):
        return re.sub("_x([0-9A-Fa-f]{4})_", lambda match: chr(int(match[1], 16)), run.text or "")

    return ["".join(map(decode, item.iter(MAIN + "t"))) for item in root.iter(MAIN + "is")][1:]


def test_cells_are_typed():
    moment = datetime(2026, 10, 25, 2, 30, 5)
    batch = [["a", None], [7, -3.2], [moment, None]]
    sheet = load(render(Sheet("Log", [TEXT, NUMBER, TIME], [batch]))).active
    assert list(sheet.values) == [("Text", "Number", "Time"), ("a", 7, moment), (None, -3.2, None)]
    assert [cell.data_type for cell in sheet[2]] == ["s", "n", "d"]


def test_the_header_is_bold_and_frozen_and_columns_have_their_widths():
    sheet = load(render(Sheet("Log", [TEXT, NUMBER], [[["a"], [1]]]))).active
    assert sheet.freeze_panes == "A2"
    assert [sheet[cell].font.b for cell in ("A1", "B1", "A2")] == [True, True, False]
    assert [sheet.column_dimensions[letter].width for letter in "AB"] == [30, 10]


def test_a_streaming_reader_learns_the_size_without_reading_the_rows():
    data = render(Sheet("Log", [NUMBER] * 28, [[range(700)] * 28] * 2))
    assert load(data, read_only=True).active.calculate_dimension() == "A1:AB1401"


@pytest.mark.parametrize(
    "text",
    [
        "pack_x000D_2",
        "_x005F_x000D_x000a_",
        "x005F_",
        "00123456789012345678",
        "  leading and trailing ",
        " ",
        "",
        "one\r\ntwo\rthree\n\tfour",
        '<a href="x">&amp;]]></a>',
        "储能站一号 🔋",
        "100%d %b",
        "x" * 32_767,
    ],
    ids=lambda text: ascii(text[:24]),
)
def test_text_reads_back_unchanged_in_openpyxl_and_by_the_standard(text):
    values = ["before", text, "after"]
    assert read_back(TEXT, values) == values
    assert texts_by_the_standard(one_column(TEXT, values)) == values


@pytest.mark.parametrize("text", ["ok\x1b[0m\0", "\0", "\ufffe", "\uffff", "_x000D\x1b"], ids=ascii)
def test_characters_that_xml_forbids_use_the_standard_escape(text):
    values = ["before", text, "after"]
    assert texts_by_the_standard(one_column(TEXT, values)) == values
    assert len(read_back(TEXT, values)) == 3


def test_a_lone_surrogate_becomes_the_replacement_character():
    assert read_back(TEXT, ["a\ud800b", "\udc00"]) == ["a\ufffdb", "\ufffd"]


def test_formula_like_text_is_inert_beside_a_number_that_stays_one():
    sheet = load(render(Sheet("Log", [TEXT, NUMBER], [[["=2+2"], [-3.2]]]))).active
    assert [(cell.value, cell.data_type) for cell in sheet[2]] == [("=2+2", "s"), (-3.2, "n")]


@pytest.mark.parametrize(
    "text", ["x" * 40_000, "🔋" * 16_384, "x" + "🔋" * 20_000], ids=["ascii", "even", "odd"]
)
def test_text_over_the_limit_in_utf16_units_is_cut_and_says_so(text):
    (value,) = read_back(TEXT, [text])
    kept, note = value.split("…")
    assert 32_766 <= len(value.encode("utf-16-le")) // 2 <= 32_767
    assert text.startswith(kept)
    assert f"cut from {len(text):,} characters" in note


def test_numbers_that_excel_cannot_hold_become_text():
    values = [10**15 - 1, 10**15 + 1, -(2**53) - 1, math.nan, math.inf, -math.inf, 1e300]
    assert read_back(NUMBER, values) == [
        *(10**15 - 1, "1000000000000001", "-9007199254740993"),
        *("NaN", "Infinity", "-Infinity", 1e300),
    ]


def test_times_that_excel_cannot_hold_become_text():
    values = [datetime.min, datetime(1900, 2, 28), datetime(1900, 3, 1), datetime.max, "25:61"]
    assert read_back(TIME, values) == [
        *("0001-01-01 00:00:00", "1900-02-28 00:00:00", datetime(1900, 3, 1)),
        *("9999-12-31 23:59:59.999999", "25:61"),
    ]


def test_a_time_with_a_fraction_shows_it():
    whole, fractional = cells(TIME, [datetime(2026, 1, 1), datetime(2026, 1, 1, 0, 0, 0, 250_000)])
    assert whole.number_format.endswith("ss")
    assert fractional.number_format.endswith("ss.000")


@pytest.mark.parametrize("batch_rows", [1, 2, 3, 7])
def test_overflow_continues_on_further_sheets_under_the_header(batch_rows):
    batches = ([range(7)[start : start + batch_rows]] for start in range(0, 7, batch_rows))
    book = load(render(Sheet("Log", [NUMBER], batches), Sheet("Next", [TEXT], []), max_rows=4))
    assert [(sheet.title, [value for (value,) in sheet.values]) for sheet in book] == [
        ("Log", ["Number", 0, 1, 2]),
        ("Log (2)", ["Number", 3, 4, 5]),
        ("Log (3)", ["Number", 6]),
        ("Next", ["Text"]),
    ]


def test_a_sheet_that_is_exactly_full_gets_no_empty_continuation():
    data = render(Sheet("Log", [NUMBER], [[[]], [[1, 2, 3]], [[]]]), max_rows=4)
    assert load(data).sheetnames == ["Log"]


def test_sheet_names_are_made_legal_and_unique():
    names = {
        "a/b\\c[d]:*?\0": "a_b_c_d_____",
        "Log": "Log",
        "LOG": "LOG (2)",
        "": "Sheet",
        "'quoted'": "_quoted_",
        "history": "history (2)",
        'R&D <"1">': 'R&D <"1">',
        "a_x003A_": "a-x003A_",
        "x" * 40: "x" * 31,
        "x" * 41: "x" * 27 + " (2)",
        "🔋" * 20: "🔋" * 15,
    }
    book = load(render(*(Sheet(name, [TEXT], []) for name in names)))
    assert book.sheetnames == list(names.values())


def test_a_workbook_without_sheets_gets_an_empty_one():
    assert load(render()).sheetnames == ["Sheet"]


@pytest.mark.parametrize("batch", [[["a"]], [["a"], [1, 2]]])
def test_a_batch_of_the_wrong_shape_is_refused(batch):
    with pytest.raises(ValueError, match="2 columns of one length"):
        render(Sheet("Log", [TEXT, NUMBER], [batch]))


@pytest.mark.parametrize("max_rows", [1, 1_048_577])
def test_an_impossible_row_limit_is_refused(max_rows):
    with pytest.raises(ValueError, match="max_rows"):
        render(max_rows=max_rows)


def test_the_bytes_do_not_depend_on_the_zone(monkeypatch):
    files = set()
    for zone in ("UTC", "Asia/Tokyo"):
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            files.add(one_column(TIME, [datetime(2026, 3, 29, 2, 30)]))
        time.tzset()
    assert len(files) == 1


@pytest.mark.skipif(not shutil.which("unzip"), reason="unzip is not installed")
def test_unzip_accepts_the_container(tmp_path):
    path = tmp_path / "log.xlsx"
    path.write_bytes(one_column(NUMBER, range(5000)))
    subprocess.run(["unzip", "-tq", path], check=True)


AWKWARD = ["_", "x", "_x000D", "_x005F_", "\r", "\n", " ", "&", "<", "\0", "\x1b", "\ufffe", "🔋"]
texts = st.text(st.characters(codec="utf-8")) | st.lists(st.sampled_from(AWKWARD)).map("".join)
numbers = st.integers(1 - 10**15, 10**15 - 1) | st.floats(allow_nan=False, allow_infinity=False)
times = st.integers(0, 300 * 365 * 86_400_000).map(
    lambda milliseconds: datetime(1900, 3, 1) + timedelta(milliseconds=milliseconds)
)
rows = st.tuples(st.none() | texts, st.none() | numbers, st.none() | times)


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(st.lists(st.lists(rows, min_size=1, max_size=5), max_size=3), st.integers(2, 8))
def test_any_rows_read_back_in_openpyxl(groups, max_rows):
    batches = [list(zip(*group, strict=True)) for group in groups]
    book = load(render(Sheet("Log", [TEXT, NUMBER, TIME], batches), max_rows=max_rows))

    def as_openpyxl_shows(text):
        forbidden = "[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
        return text and re.sub(forbidden, lambda match: f"_x{ord(match[0]):04X}_", text)

    assert [row for sheet in book for row in list(sheet.values)[1:]] == [
        (as_openpyxl_shows(text), *rest) for group in groups for text, *rest in group
    ]


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(st.lists(texts, max_size=5))
def test_any_text_is_exact_by_the_standard(values):
    assert texts_by_the_standard(one_column(TEXT, values)) == values


@pytest.mark.large
def test_the_row_after_excels_last_goes_to_a_second_sheet():
    numbers = range(1_048_576)
    batches = ([numbers[start : start + 2000]] for start in numbers[::2000])
    first, second = load(render(Sheet("Log", [NUMBER], batches)), read_only=True)
    assert [value for (value,) in first.values] == ["Number", *numbers[:-1]]
    assert list(second.values) == [("Number",), (numbers[-1],)]


@pytest.mark.large
def test_a_sheet_of_over_4_gib_of_xml_is_a_valid_zip64_part(tmp_path):
    path = tmp_path / "log.xlsx"
    with path.open("wb") as out:
        write_xlsx(out, [Sheet("Log", [TEXT], [[["x" * 16_000] * 1000]] * 270)])
    with zipfile.ZipFile(path) as package:
        assert package.getinfo("xl/worksheets/sheet1.xml").file_size > 2**32
        assert package.testzip() is None
