import codecs
import csv
import io
import math
from datetime import UTC, datetime

import pytest

from datadownload_services.formats.csv import CsvWriter, write_csv
from datadownload_services.formats.sheet import Column, Sheet

TEXT = Column("Text", 30)
NUMBER = Column("Number", 10)
TIME = Column("Time", 20)


def render(columns, *batches):
    out = io.BytesIO()
    write_csv(out, Sheet("Log", columns, batches))
    return out.getvalue()


def read_back(column, values):
    text = render([column], [values]).decode("utf-8-sig")
    return [value for (value,) in csv.reader(io.StringIO(text, newline=""))][1:]


def test_the_file_is_utf8_with_one_bom_however_many_batches():
    data = render([TEXT], [["储能站一号"]], [[]], [["b"]])
    assert data == codecs.BOM_UTF8 + "Text\r\n储能站一号\r\nb\r\n".encode()


def test_text_is_whole():
    values = ["x" * 40_000, "ok\x1b[0m\0", "pack_x000D_2", "00123456789012345678", "  a"]
    values += ['say "hi"', "a,b", "a\r\nb", "a\rb", "a\nb", "a=b", "\ufffe"]
    assert read_back(TEXT, values) == values


@pytest.mark.parametrize(
    "text",
    ["=2+2", "+A1", "-2+3", "@SUM(A1)", "\tx", "\r=1", "  =1", "＝1", '=A("b",1)'],
    ids=ascii,
)
@pytest.mark.parametrize("column", [TEXT, TIME], ids=["text", "time"])
def test_formula_like_text_is_inert(column, text):
    assert read_back(column, [text]) == ["'" + text]


def test_a_formula_like_header_is_inert():
    assert render([Column("=1", 5)]).endswith(b"'=1\r\n")


def test_numbers_stay_numbers_even_in_a_text_column():
    assert render([TEXT, NUMBER], [["=2+2", "-3.2"], [-3.2, 2**64]]).endswith(
        b"'=2+2,-3.2\r\n-3.2,18446744073709551616\r\n"
    )


def test_non_finite_numbers_are_spelled_out():
    assert read_back(NUMBER, [math.nan, math.inf, -math.inf]) == ["NaN", "Infinity", "'-Infinity"]


WHOLE, PART = datetime(2026, 1, 2, 3, 4, 5), datetime(1, 1, 1, 0, 0, 0, 5000)


def test_times_have_no_fraction_if_none_of_the_column_has():
    assert read_back(TIME, [WHOLE, "25:61.5"]) == ["2026-01-02 03:04:05", "25:61.5"]


@pytest.mark.parametrize("in_one_batch", [True, False])
@pytest.mark.parametrize(
    ("convert", "form"),
    [(lambda time: time, "{} {}"), (lambda time: time.replace(tzinfo=UTC), "{}T{}Z")],
)
def test_one_fraction_gives_its_whole_column_six_decimals(convert, form, in_one_batch):
    values = [time and convert(time) for time in (WHOLE, None, PART, WHOLE)]
    out = io.BytesIO()
    writer = CsvWriter(out, ["t"])
    for batch in [values] if in_one_batch else [[value] for value in values]:
        writer.write([batch])

    whole = form.format("2026-01-02", "03:04:05.000000")
    part = form.format("0001-01-01", "00:00:00.005000")
    assert out.getvalue().decode("utf-8-sig").split("\r\n") == ["t", whole, '""', part, whole, ""]


def test_a_late_fraction_changes_nothing_else_in_earlier_rows():
    texts = [
        'a,"b"\r\n2026-01-02 03:04:05,',
        "2026-01-02 03:04:05",
        None,
        "=1",
        "\n",
        '"',
        "\0站\r",
    ]
    count = len(texts)
    columns = [TEXT, TIME, TIME, TIME, TEXT]
    batches = [
        [texts, [WHOLE] * count, [WHOLE] * count, [WHOLE] * count, texts],
        [["x"], [PART], ["2,5"], [WHOLE], [None]],
        [["y"], [WHOLE], [PART], [WHOLE], [None]],
    ]
    at_once = [[value for part in parts for value in part] for parts in zip(*batches, strict=True)]

    assert render(columns, *batches) == render(columns, at_once)
    assert render(columns, *batches).endswith(b".005000,2026-01-02 03:04:05,\r\n")


@pytest.mark.parametrize("column", [TEXT, NUMBER, TIME], ids=["text", "number", "time"])
def test_a_row_of_one_missing_value_is_not_lost(column):
    assert read_back(column, [None]) == [""]


def test_a_lone_surrogate_becomes_the_replacement_character():
    assert read_back(TEXT, ["a\ud800"]) == ["a\ufffd"]


def test_a_ragged_batch_is_refused():
    with pytest.raises(ValueError, match="2 columns of one length"):
        render([TEXT, NUMBER], [["a"], []])
