import io
from datetime import date, datetime
from decimal import Decimal
from http import HTTPStatus
from uuid import UUID

import openpyxl
import pytest

from datadownload_services.formats.sheet import Column, Sheet
from datadownload_services.package.exports.cells import cell, column
from datadownload_services.package.exports.writing import FORMATS

NOON = datetime.fromisoformat("2026-09-12 12:00")
CASES = [
    (None, None),
    (True, "true"),
    (HTTPStatus.OK, 200),
    (NOON, NOON),
    (datetime.fromisoformat("2026-09-12 20:00+08:00"), NOON),
    (date(2026, 9, 12), "2026-09-12"),
    (Decimal(-12), -12),
    (Decimal("1234567.5000000000"), 1234567.5),
    (Decimal("12345678901234567.89"), "12345678901234567.89"),
    (Decimal("1E+400"), "1E+400"),
    (b"a\xff", "a\\xff"),
    (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    ({"名": [None, NOON, Decimal("1.5")]}, '{"名":[null,"2026-09-12T12:00:00",1.5]}'),
]


@pytest.mark.parametrize(("value", "expected"), CASES)
def test_a_value_becomes_what_a_sheet_can_hold(value, expected):
    assert (cell(value), type(cell(value))) == (expected, type(expected))
    assert list(column([value, None])) == [expected, None]


def written(name, values):
    out = io.BytesIO()
    FORMATS[name](out, Sheet("S", [Column("=h", 10)], [[column(values)]]))
    return out


def test_a_column_of_mixed_values_keeps_each_type():
    values, expected = zip(*CASES, strict=True)
    sheet = openpyxl.load_workbook(written("xlsx", values)).active
    assert [value for (value,) in sheet.values] == ["=h", *expected]


def test_text_that_looks_like_a_formula_is_text_and_a_negative_number_a_number():
    texts = ["=1+1", "+A1", "-A1", "@SUM(A1)"]
    sheet = openpyxl.load_workbook(written("xlsx", [*texts, -1])).active
    assert [each.data_type for each in sheet["A"]] == [*"sssss", "n"]
    lines = written("csv", [*texts, -1]).getvalue().decode("utf-8-sig").split()
    assert lines == [*(f"'{text}" for text in ["=h", *texts]), "-1"]
