"""The types that a kind's columns can have, by each of their names."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from datadownload import v1
from datadownload_services.formats import arrays

TEXT, NUMBER, INTEGER = v1.COLUMN_TYPE_TEXT, v1.COLUMN_TYPE_NUMBER, v1.COLUMN_TYPE_INTEGER
BOOLEAN = v1.COLUMN_TYPE_BOOLEAN
LOCAL_TIME, UTC_TIME = v1.COLUMN_TYPE_LOCAL_TIME, v1.COLUMN_TYPE_UTC_TIME


@dataclass(frozen=True)
class ColumnType:
    # In a declaration. Empty for a type that only built-in kinds have.
    word: str
    postgres: str
    arrow: pa.DataType


COLUMN_TYPES: Mapping[v1.ColumnType.ValueType, ColumnType] = {
    # As bytes, since an upstream's text may hold NUL or broken Unicode.
    TEXT: ColumnType("text", "bytea", pa.binary()),
    NUMBER: ColumnType("number", "float8", pa.float64()),
    INTEGER: ColumnType("integer", "int8", pa.int64()),
    BOOLEAN: ColumnType("boolean", "bool", pa.bool_()),
    LOCAL_TIME: ColumnType("time", "timestamp", arrays.LOCAL_TIME),
    UTC_TIME: ColumnType("", "timestamptz", arrays.UTC_TIME),
}
