import pytest

from datadownload_services.kinds.batches import (
    MAX_ROW_BYTES,
    BadValue,
    column_values,
    parts_from_columns,
    parts_from_rows,
)
from datadownload_services.kinds.tables import Table


def point(**columns):
    count = max(map(len, columns.values()))
    [part] = parts_from_columns(Table("power_flow_point"), columns, count)
    return part.power_flow_point


def test_numbers_may_come_as_text_and_a_blank_is_null():
    batch = point(soc=["1.5", 2, "", None, 0], runStatus=["3", 4.0, "", None, 0])

    assert column_values(batch.soc) == [1.5, 2, None, None, 0]
    assert column_values(batch.run_status) == [3, 4, None, None, 0]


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

    parts = list(parts_from_rows(Table("mqtt_log_entry"), rows))

    assert max(part.ByteSize() for part in parts) < 4 * 1024 * 1024
    values = [value for part in parts for value in part.mqtt_log_entry.log_data.values]
    assert values == [row["logData"].encode() for row in rows]


def test_a_row_too_large_for_any_message_is_refused():
    with pytest.raises(BadValue, match="one row is larger"):
        list(parts_from_rows(Table("mqtt_log_entry"), [{"logData": "x" * MAX_ROW_BYTES}]))
