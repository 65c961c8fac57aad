import pytest

from datadownload_services.kinds import mqtt_log, power_flow
from datadownload_services.kinds.batches import (
    MAX_ROW_BYTES,
    BadValue,
    parts_from_columns,
    parts_from_rows,
    unpack,
)

POINTS, LOG = power_flow.KIND.tables[1], mqtt_log.KIND.tables[0]


def point(**columns):
    count = max(map(len, columns.values()))
    [part] = parts_from_columns(POINTS, columns, count)
    return unpack(part.rows, POINTS.schema).to_pydict()


def log_data(parts):
    return [text for part in parts for text in unpack(part.rows, LOG.schema)["logData"].to_pylist()]


def test_text_keeps_nul_lone_surrogates_and_the_difference_between_empty_and_null():
    parts = parts_from_columns(LOG, {"logData": ["a\0", "\ud800", "", None, 7]}, 5)

    assert log_data(parts) == [b"a\0", b"\xed\xa0\x80", b"", None, b"7"]


def test_numbers_keep_their_extremes():
    batch = point(soc=[0.0, 2**53 + 1, float("inf")], runStatus=[-(2**63), None, 2**63 - 1])

    assert batch["soc"] == [0, 2**53, float("inf")]
    assert batch["runStatus"] == [-(2**63), None, 2**63 - 1]


def test_numbers_may_come_as_text_and_a_blank_is_null():
    batch = point(soc=["1.5", 2, "", None, 0], runStatus=["3", 4.0, "", None, 0])

    assert batch["soc"] == [1.5, 2, None, None, 0]
    assert batch["runStatus"] == [3, 4, None, None, 0]


@pytest.mark.parametrize(
    ("name", "value"),
    [("soc", "full"), ("soc", [1]), ("soc", 10**400), ("runStatus", 1.5), ("runStatus", 2**63)],
    ids=lambda value: str(value)[:12],
)
def test_a_value_that_its_column_cannot_hold_is_refused_by_name(name, value):
    with pytest.raises(BadValue, match=name):
        point(**{name: [value]})


def test_large_rows_are_spread_over_parts_in_order():
    rows = [{"logData": str(number) * 900_000} for number in range(7)]

    parts = list(parts_from_rows(LOG, rows))

    assert max(part.ByteSize() for part in parts) < 4 * 1024 * 1024
    assert log_data(parts) == [row["logData"].encode() for row in rows]


def test_a_row_too_large_for_any_message_is_refused():
    with pytest.raises(BadValue, match="one row is larger"):
        list(parts_from_rows(LOG, [{"logData": "x" * MAX_ROW_BYTES}]))
