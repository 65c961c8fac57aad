from datetime import UTC, datetime
from typing import Any

import pytest

from datadownload import v1
from datadownload_services.kinds.flat import from_table_batch, to_table_batch


def round_trip(type_: v1.ColumnType.ValueType, values: list[Any]) -> list[Any]:
    batch = to_table_batch([v1.ColumnSchema(name="a", type=type_)], [values])
    [column] = from_table_batch(v1.TableBatch.FromString(batch.SerializeToString()))
    return column


@pytest.mark.parametrize(
    ("type_", "values"),
    [
        (v1.COLUMN_TYPE_NUMBER, [0.0, None, -3.2, float("inf")]),
        (v1.COLUMN_TYPE_INTEGER, [0, None, -(2**63), 2**63 - 1]),
        (v1.COLUMN_TYPE_BOOLEAN, [False, None, True]),
        (
            v1.COLUMN_TYPE_LOCAL_TIME,
            [None, *map(datetime.fromisoformat, ["1970-01-01", "9998-12-31 23:59:59.999999"])],
        ),
        (v1.COLUMN_TYPE_UTC_TIME, [datetime(2, 1, 1, 0, 0, 0, 1, tzinfo=UTC), None]),
        (v1.COLUMN_TYPE_TEXT, []),
    ],
)
def test_values_cross_a_table_batch_unchanged(
    type_: v1.ColumnType.ValueType, values: list[Any]
) -> None:
    assert list(map(repr, round_trip(type_, values))) == list(map(repr, values))


def test_text_keeps_nul_lone_surrogates_and_the_difference_between_empty_and_null() -> None:
    stored = [b"a\0", b"\xed\xa0\x80", b"", None]
    assert round_trip(v1.COLUMN_TYPE_TEXT, stored) == ["a\0", "\ud800", "", None]
