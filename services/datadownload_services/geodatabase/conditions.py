"""Conditions in GDAL's SQL that match exactly the given codes, whatever those hold."""

import re
from collections.abc import Sequence

from datadownload_services.geodatabase.layers import Field

CODE_TYPES = ("String", "Integer", "Integer64", "Real")

_BITS = {"Int16": 16, "Integer": 32, "Integer64": 64}


def holding_any(field: Field, codes: Sequence[str]) -> str:
    """No code may hold a backslash. In a field of numbers, a code that is none matches nothing."""
    name = f'"{field.name}"'
    if field.type == "String":
        # IN ignores the case of letters, and LIKE does not.
        values = [quoted(code) for code in codes if code.lower() == code.upper()]
        patterns = [re.sub("[!%_]", r"!\g<0>", c) for c in codes if c.lower() != c.upper()]
    else:
        values, patterns = [code for code in codes if _fits(code, field)], []
    terms = [f"{name} LIKE {quoted(pattern)} ESCAPE '!'" for pattern in patterns]
    if values:
        terms.append(f"{name} IN ({', '.join(values)})")
    return _any_of(terms) if terms else "0 = 1"


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _fits(code: str, field: Field) -> bool:
    if field.type == "Real":
        # A double tells no longer numbers apart.
        return bool(re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]{1,15})?", code))
    limit: int = 2 ** (_BITS.get(field.subtype, _BITS[field.type]) - 1)
    return bool(re.fullmatch("-?[0-9]+", code)) and abs(int(code)) < limit


def _any_of(terms: Sequence[str]) -> str:
    """As a balanced tree, since GDAL limits the depth of an expression."""
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    return f"({_any_of(terms[:half])} OR {_any_of(terms[half:])})"
