"""A query that has been checked against its kind, with the names and units of its result."""

from collections.abc import Sequence
from dataclasses import dataclass

from datadownload import v1
from datadownload.errors import InvalidArgument
from datadownload.query_text import output_name
from datadownload_services.document.query.fields import Field, Fields
from datadownload_services.kinds.column_types import INTEGER, LOCAL_TIME, NUMBER, TEXT, UTC_TIME
from datadownload_services.kinds.kind import Kind
from datadownload_services.kinds.meanings import COUNTER, LEVEL
from datadownload_services.runtime.lengths import check_length
from datadownload_services.runtime.rpc.paging import check_batch, within

_DEFAULT_LIMIT, _MAX_LIMIT = 1000, 20_000
_MAX_PARTS, _MAX_OUTPUTS, _MAX_TEXT = 50, 300, 1000

_OF_ANY_TYPE = (v1.AGGREGATE_COUNT, v1.AGGREGATE_FIRST, v1.AGGREGATE_LAST)
_EXTREMES = (v1.AGGREGATE_MIN, v1.AGGREGATE_MAX)
_WITHOUT_VALUE = (v1.COMPARISON_IS_NULL, v1.COMPARISON_IS_NOT_NULL)
# For each measure: what it is, and the one way to add it up over time.
_TOTALS = {
    LEVEL: ("a level", v1.AGGREGATE_INTEGRAL),
    COUNTER: ("a counter", v1.AGGREGATE_INCREASE),
    v1.MEASURE_AMOUNT: ("an amount", v1.AGGREGATE_SUM),
}


@dataclass(frozen=True)
class Output:
    name: str
    # None to count rows.
    field: Field | None
    aggregate: v1.Aggregate.ValueType = v1.AGGREGATE_UNSPECIFIED
    percentile: float = 0

    @property
    def schema(self) -> v1.ColumnSchema:
        field = self.field
        if field is None or self.aggregate == v1.AGGREGATE_COUNT:
            return v1.ColumnSchema(name=self.name, type=INTEGER)
        schema = v1.ColumnSchema(name=self.name, type=field.type, **vars(field.meaning))
        if self.aggregate and self.aggregate not in (*_OF_ANY_TYPE, *_EXTREMES):
            schema.type = NUMBER
        if self.aggregate in (v1.AGGREGATE_INTEGRAL, v1.AGGREGATE_INCREASE):
            schema.measure = v1.MEASURE_AMOUNT
        if self.aggregate == v1.AGGREGATE_INTEGRAL and schema.unit:
            schema.unit += "h" if schema.unit.endswith(("W", "A", "var")) else "·h"
        return schema


@dataclass(frozen=True)
class Condition:
    # A row meets it if one of them does.
    fields: Sequence[Field]
    comparison: v1.Comparison.ValueType
    value: object


@dataclass(frozen=True)
class Plan:
    fields: Fields
    keys: Sequence[Output]
    # They begin with the keys.
    outputs: Sequence[Output]
    conditions: Sequence[Condition]
    # Each with whether it descends.
    order: Sequence[tuple[Output, bool]]
    # They tell apart the counters within one day.
    meters: Sequence[Field]
    limit: int

    @classmethod
    def of(cls, request: v1.RunQueryRequest, kind: Kind) -> "Plan":
        query, fields = request.query, Fields(kind, request.attributes)
        for name in ("by", "where", "order"):
            check_batch(f"query.{name}", getattr(query, name), _MAX_PARTS)
        check_batch("query.select", query.select, _MAX_OUTPUTS)
        keys = [Output(name, fields.get(name, "query.by")) for name in dict.fromkeys(query.by)]
        outputs = _outputs(query, keys, fields, kind)
        meters = (fields.get(name, "key") for name in request.key_columns if name in fields)
        return cls(
            fields=fields,
            keys=keys,
            outputs=list(outputs.values()),
            conditions=_conditions(query, fields),
            order=[(_sorted_by(o.name, outputs, fields), o.descending) for o in query.order],
            meters=[each for each in meters if each.type not in (LOCAL_TIME, UTC_TIME)],
            limit=within("query.limit", query.limit, _DEFAULT_LIMIT, _MAX_LIMIT),
        )

    @property
    def is_grouped(self) -> bool:
        return any(output.aggregate for output in self.outputs)

    def uses(self, aggregate: v1.Aggregate.ValueType) -> bool:
        return any(output.aggregate == aggregate for output in self.outputs)


def _outputs(query: v1.Query, keys: list[Output], fields: Fields, kind: Kind) -> dict[str, Output]:
    outputs = {key.name: key for key in keys}
    asked = [each for each in query.select if each.aggregate or each.column not in outputs]
    chosen = [_output(each, fields, kind) for each in asked]
    plain = [each.name for each in chosen if not each.aggregate]
    if plain and (keys or len(plain) < len(chosen)):
        advice = f"group by it, or ask for an aggregate such as first({plain[0]})"
        raise InvalidArgument.of("query.select", f"{plain[0]} has many values in a group; {advice}")
    if not chosen:
        everything = [Output(field.name, field) for field in fields.shown]
        chosen = [Output("count", None, v1.AGGREGATE_COUNT)] if keys else everything
    if any(each.aggregate and each.name in outputs for each in chosen):
        raise InvalidArgument.of("query.select", "an aggregate has the name of a column in `by`")
    return outputs | {each.name: each for each in chosen}


def _output(asked: v1.Output, fields: Fields, kind: Kind) -> Output:
    if asked.aggregate not in v1.Aggregate.values():
        raise InvalidArgument.of("query.select", f"there is no aggregate {asked.aggregate}")
    if asked.aggregate == v1.AGGREGATE_COUNT and not asked.column:
        return Output(output_name(asked), None, asked.aggregate)
    field = fields.get(asked.column, "query.select")
    if problem := _problem(asked, field, kind):
        raise InvalidArgument.of("query.select", f"{output_name(asked)}: {problem}")
    return Output(output_name(asked), field, asked.aggregate, asked.percentile)


def _problem(asked: v1.Output, field: Field, kind: Kind) -> str:
    aggregate = asked.aggregate
    if not aggregate or aggregate in _OF_ANY_TYPE:
        return ""
    if aggregate in _EXTREMES and field.type in (LOCAL_TIME, UTC_TIME):
        return ""
    if not field.is_number:
        return f"{field.name} is no number; count, first and last take any column"
    if not 0 <= asked.percentile <= 100:
        return "a percentile is from 0 to 100"
    what, total = _TOTALS.get(field.meaning.measure, ("", aggregate))
    if aggregate != total and aggregate in (each for _, each in _TOTALS.values()):
        meant = output_name(v1.Output(aggregate=total, column=field.name))
        return f"{field.name} is {what}, so its total over time is {meant}"
    if aggregate == v1.AGGREGATE_INTEGRAL and not kind.is_series:
        return f"{kind.name} is no time series, so its rows have no interval"
    return ""


def _conditions(query: v1.Query, fields: Fields) -> list[Condition]:
    conditions = [_condition(each, fields.get(each.column, "query.where")) for each in query.where]
    if query.contains:
        check_length("query.contains", query.contains, _MAX_TEXT)
        conditions.append(Condition(fields.texts, v1.COMPARISON_CONTAINS, query.contains.encode()))
        if not fields.texts:
            raise InvalidArgument.of("query.contains", "this kind has no text").because("NO_TEXT")
    return conditions


def _condition(asked: v1.Condition, field: Field) -> Condition:
    check_length("query.where", asked.value, _MAX_TEXT)
    if not asked.comparison or asked.comparison not in v1.Comparison.values():
        raise InvalidArgument.of("query.where", f"{field.name} needs a comparison")
    if asked.comparison in _WITHOUT_VALUE:
        return Condition([field], asked.comparison, None)
    if asked.comparison == v1.COMPARISON_CONTAINS:
        if field.type != TEXT:
            raise InvalidArgument.of("query.where", f"{field.name} is no text")
        return Condition([field], asked.comparison, asked.value.encode())
    try:
        return Condition([field], asked.comparison, field.parse(asked.value))
    except ValueError as expected:
        problem = f"{field.name} is {expected}, not {asked.value[:60]!r}"
        raise InvalidArgument.of("query.where", problem) from None


def _sorted_by(name: str, outputs: dict[str, Output], fields: Fields) -> Output:
    if name in outputs:
        return outputs[name]
    if any(output.aggregate for output in outputs.values()):
        problem = f"{name[:60]!r} is not in the result; choose from {', '.join(outputs)}"
        raise InvalidArgument.of("query.order", problem)
    return Output(name, fields.get(name, "query.order"))
