"""How a text format spells a column of values: the usual ones at once, and odd ones one by one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from datadownload_services.formats.arrays import Array, Values, bytes_of, scalar, typed

# From an array to the text of each cell, or to null for one that it leaves to `Spelling.cell`.
AtOnce = Callable[[Array], Array]

_NO_TEXT = pa.scalar(None, pa.string())
_EMPTY, _POINT_ZERO = scalar(""), scalar(".0")
# Arrow writes other numbers with an exponent where Python does not, or the other way round.
_LEAST_PLAIN, _TOO_LARGE_FOR_PLAIN = scalar(1e-4), scalar(1e10)
_ZERO = scalar(0.0)
_CONTROLS = bytes(range(0x20))


@dataclass(frozen=True)
class Spelling:
    # Of any one value, None included. The other way is only faster.
    cell: Callable[[Any], str | bytes]
    at_once: Mapping[pa.DataType, AtOnce]

    def column(self, values: Values) -> Array:
        values = typed(values)
        if not isinstance(values, pa.Array):
            return self._one_by_one(values)
        texts = self.at_once[values.type](values)
        if texts.null_count > values.null_count:
            odd = pc.and_(texts.is_null(), values.is_valid())
            spelled = self._one_by_one(values.filter(odd).to_pylist())
            texts = pc.replace_with_mask(texts, odd, spelled)
        return texts.fill_null(self._one_by_one([None])[0]) if texts.null_count else texts

    def _one_by_one(self, values: Sequence[Any]) -> Array:
        return pa.array(list(map(self.cell, values)), pa.string())


def joined(*pieces: Array | str, separator: str = "") -> Array:
    """Row by row. Null where any piece is."""
    parts = (scalar(piece) if isinstance(piece, str) else piece for piece in pieces)
    return pc.binary_join_element_wise(*parts, scalar(separator))


def unless(odd: Array, texts: Array) -> Array:
    return pc.if_else(odd, _NO_TEXT, texts) if odd.true_count else texts


def replaced(texts: Array, data: bytes, replacements: Mapping[str, str]) -> Array:
    """In their order. `data` is the texts' bytes, which show at once what needs no search."""
    for old, new in replacements.items():
        if old != new and old.encode() in data:
            texts = pc.replace_substring(texts, old, new)
    return texts


def has_controls(data: bytes) -> bool:
    return len(data.translate(None, _CONTROLS)) < len(data)


def usual_texts(values: Array) -> Array:
    """Of whole numbers, truth values or dates."""
    return values.cast(pa.string())


def float_texts(numbers: Array) -> Array:
    """As `repr` gives them. Null for those that need an exponent, or are not finite."""
    size, texts = pc.abs(numbers), numbers.cast(pa.string())
    if (is_whole := pc.equal(pc.floor(numbers), numbers)).true_count:
        texts = joined(texts, pc.if_else(is_whole, _POINT_ZERO, _EMPTY))
    in_range = pc.and_(pc.greater_equal(size, _LEAST_PLAIN), pc.less(size, _TOO_LARGE_FOR_PLAIN))
    return unless(pc.invert(pc.or_(in_range, pc.equal(size, _ZERO))), texts)


def time_texts(times: Array, between: str) -> Array:
    """As `isoformat` gives them, with Z for UTC."""
    texts = times.view(pa.timestamp("us")).cast(pa.string())
    texts = replaced(texts, bytes_of(texts), {".000000": "", " ": between})
    return joined(texts, "Z") if times.type.tz else texts
