"""JMESPath expressions, which say by their setting's key what they could not find."""

import json
from collections.abc import Sequence
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from jmespath.functions import Functions

from datadownload_services.runtime.settings import bad_setting
from datadownload_services.sources.source import Invalid


class Expression:
    def __init__(self, text: str, key: str) -> None:
        self.key = key
        self._text = text
        try:
            self._compiled = jmespath.compile(text)
        except JMESPathError:
            advice = "numbers go in `backticks`, text in 'quotes', and odd names in \"quotes\""
            raise bad_setting(key, f"{text!r} is not JMESPath; {advice}") from None
        tree: Any = self._compiled.parsed
        if unknown := _functions_in(tree) - Functions.FUNCTION_TABLE.keys():
            raise bad_setting(key, f"JMESPath has no function {min(unknown)}")
        self._field = tree["value"] if tree["type"] == "field" else None
        # Whether it may find more or fewer rows than the reply's own list has.
        self.reshapes = _reshapes(tree)

    @classmethod
    def of_name(cls, name: str, key: str) -> "Expression":
        return cls(json.dumps(name), key)

    def find(self, value: Any) -> Any:
        try:
            return self._compiled.search(value)
        except JMESPathTypeError as error:
            problem = f"{error.function_name}() cannot take {error.actual_type}"
        except (JMESPathError, TypeError, ValueError) as error:
            problem = type(error).__name__
        raise Invalid(f"{self.key} fails on the upstream's reply: {problem}")

    def find_in_each(self, rows: Sequence[Any]) -> list[Any]:
        # The interpreter is many times slower than this, and most columns are plain fields.
        if self._field is not None and not set(map(type, rows)) - {dict}:
            return [row.get(self._field) for row in rows]
        return list(map(self.find, rows))

    def find_list(self, value: Any, *, required: bool = True) -> list[Any]:
        """A null is an empty list. A missing one is not, since an error may come as a 200."""
        found = self.find(value)
        if found is None and (not required or self.find(_with_empty_lists(value)) == []):
            return []
        if not isinstance(found, list):
            raise self.lacking("list", value)
        return found

    def lacking(self, what: str, value: Any) -> Invalid:
        return Invalid(
            f"the upstream's reply has no {what} at {self._text} ({self.key})",
            detail=f"it looked in {_outline(value)[:600]}",
        )


def _functions_in(tree: Any) -> set[str]:
    if not isinstance(tree, dict):
        return set()
    own = {tree["value"]} if tree["type"] == "function_expression" else set()
    return own.union(*map(_functions_in, tree["children"]))


def _reshapes(tree: Any) -> bool:
    return isinstance(tree, dict) and (
        tree["type"] in ("flatten", "filter_projection") or any(map(_reshapes, tree["children"]))
    )


def _with_empty_lists(value: Any, depth: int = 8) -> Any:
    if isinstance(value, dict) and depth:
        return {name: _with_empty_lists(each, depth - 1) for name, each in value.items()}
    return [] if value is None else value


def _outline(value: Any, depth: int = 4) -> str:
    """The names in a reply, without its values, which may be secret."""
    if isinstance(value, dict) and depth:
        fields = (f"{name}: {_outline(each, depth - 1)}" for name, each in value.items())
        return f"{{{', '.join(fields).replace(': …', '')}}}"
    if isinstance(value, list) and depth:
        return f"[{_outline(value[0], depth - 1)}]" if value else "[]"
    return "null" if value is None else "…"
