"""Stores keep an enum value as its short name: TASK_STATE_PARTIAL_SUCCESS as `partial_success`."""

from typing import Any, Generic, TypeVar

from datadownload.errors import InvalidArgument

Value = TypeVar("Value", bound=int)


class ShortNames(Generic[Value]):
    def __init__(self, enum: Any, unspecified: Value) -> None:
        prefix = enum.Name(unspecified).removesuffix("UNSPECIFIED")
        self._values: dict[str, Value] = {
            name.removeprefix(prefix).lower() if value else "": value
            for name, value in enum.items()
        }
        self._names = {value: name for name, value in self._values.items()}

    def value(self, name: str) -> Value:
        return self._values[name]

    def name(self, value: Value, field: str = "state") -> str:
        """Empty for the unspecified value."""
        if value not in self._names:
            raise InvalidArgument.of(field, f"{value} is not a known value")
        return self._names[value]
