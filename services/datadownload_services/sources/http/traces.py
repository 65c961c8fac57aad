"""Runs JMESPath so that it tells what it otherwise hides: why it found nothing, and where."""

from dataclasses import dataclass
from typing import Any

from jmespath.visitor import TreeInterpreter


@dataclass(frozen=True)
class Trace:
    # As JMESPath gives it, except that a null among a projection's values keeps its place.
    value: Any
    # One of its fields or positions is nowhere that it was looked for.
    lacks_a_field: bool
    # It came upon a null that the upstream wrote.
    met_null: bool
    # It is made of several lists, so a value that is missing need not be the last.
    is_pieced: bool


def trace(tree: Any, value: Any) -> Trace:
    tracer = _Tracer()
    found = tracer.visit(tree, value)
    return Trace(
        found,
        lacks_a_field=not all(tracer.hits.values()),
        met_null=tracer.met_null or value is None,
        is_pieced=tracer.is_pieced,
    )


class _Tracer(TreeInterpreter):
    def __init__(self) -> None:
        super().__init__()
        # For each step of the expression that was tried, whether it ever found its field.
        self.hits: dict[int, bool] = {}
        self.met_null = self.is_pieced = False

    def visit_field(self, node: Any, value: Any) -> Any:
        return self._step(node, value, isinstance(value, dict) and node["value"] in value)

    def visit_index(self, node: Any, value: Any) -> Any:
        # As in `points[].kw | [0]`, where the projection has dropped the null.
        if value == [] and self.met_null:
            return None
        size = len(value) if isinstance(value, list) else 0
        return self._step(node, value, -size <= node["value"] < size)

    def visit_projection(self, node: Any, value: Any) -> Any:
        base = self.visit(node["children"][0], value)
        return self._project(node, base) if isinstance(base, list) else None

    def visit_value_projection(self, node: Any, value: Any) -> Any:
        base = self.visit(node["children"][0], value)
        return self._project(node, list(base.values())) if isinstance(base, dict) else None

    def visit_filter_projection(self, node: Any, value: Any) -> Any:
        source, _, condition = node["children"]
        # A condition may ask about a field that is null or left out, so it is not traced.
        current = {"type": "current", "children": []}
        only_filter: Any = {**node, "children": [current, current, condition]}
        kept = TreeInterpreter().visit(only_filter, self.visit(source, value))
        return None if kept is None else self._project(node, kept)

    def _step(self, node: Any, value: Any, is_there: bool) -> Any:
        if value is not None:
            self.hits[id(node)] = is_there or self.hits.get(id(node), False)
        if not is_there:
            return None
        found = value[node["value"]]
        self.met_null |= found is None
        return found

    def _project(self, node: Any, items: list[Any]) -> list[Any]:
        found = [self.visit(node["children"][1], item) for item in items]
        given = [each for each in found if each is not None]
        self.met_null |= None in items
        has_lists = list in map(type, given)
        self.is_pieced |= has_lists and len(found) > 1
        # Among lists, a null stands for any number of values, so it has no one place.
        return found if given and not has_lists else given
