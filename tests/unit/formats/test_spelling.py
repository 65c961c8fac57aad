"""A column that is spelled at once gives exactly what its cells give one by one."""

from datetime import UTC

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datadownload_services.formats import csv, json_rows, xlsx_cells
from datadownload_services.formats.arrays import bytes_of, typed

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
PIECES = [*'a1 ,"\\&<>=+-@_\r\n\t\0\x1f\x85\xa0\u2028\u3000\ufffe＝站', "_x0", "_x000D_", ".000000"]
CELLS = {
    "text": st.lists(st.sampled_from(PIECES), max_size=5).map("".join),
    "float": st.floats() | st.integers(-(10**11), 10**11).map(lambda n: n / 1000),
    "integer": st.integers(-(2**63), 2**63 - 1) | st.sampled_from([10**15 - 1, 10**15, -(10**15)]),
    "truth": st.booleans(),
    "time": st.datetimes() | st.datetimes().map(lambda time: time.replace(microsecond=0)),
    "instant": st.datetimes(timezones=st.just(UTC)),
}


@pytest.mark.parametrize("kind", CELLS)
@pytest.mark.parametrize(
    "spelling", [csv._SPELLING, xlsx_cells.CELLS, json_rows._SPELLING], ids=["csv", "xlsx", "json"]
)
@quick
@given(st.data())
def test_both_ways_agree(spelling, kind, data):
    values = data.draw(st.lists(st.none() | CELLS[kind], max_size=6))
    # A slice shares its buffers with the rows around it.
    column = typed([*values, *values])[len(values) :]

    texts = spelling.column(column)

    one_by_one = list(map(spelling.cell, values))
    assert [text.encode() for text in texts.to_pylist()] == one_by_one
    assert bytes_of(texts) == b"".join(one_by_one)
