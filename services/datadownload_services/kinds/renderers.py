"""The formats that most kinds share.

A rendered file depends on the document's identity and body alone, never on when or where it was
fetched or rendered.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from json.encoder import encode_basestring
from typing import BinaryIO

from datadownload import v1
from datadownload_services.formats.csv import write_csv
from datadownload_services.formats.sheet import CellType
from datadownload_services.formats.xlsx import write_xlsx
from datadownload_services.kinds.views import Output, RunQuery, Values, View


@dataclass(frozen=True)
class Body:
    document: v1.Document
    run: RunQuery


@dataclass(frozen=True)
class Renderer:
    write: Callable[[Body, BinaryIO], None]
    # Change it with the output, so that cached files are made again.
    version: str = "1"


def as_xlsx(*views: View, version: str = "1") -> Renderer:
    return Renderer(lambda body, out: write_xlsx(out, [v.sheet(body.run) for v in views]), version)


def as_csv(view: View) -> Renderer:
    return Renderer(lambda body, out: write_csv(out, view.sheet(body.run)), version="2")


def as_json(view: View) -> Renderer:
    return Renderer(lambda body, out: write_envelope(out, body, json_rows(view, body.run)))


def write_envelope(
    out: BinaryIO,
    body: Body,
    batches: Iterable[Iterable[str]],
    extra: Mapping[str, object] | None = None,
) -> None:
    """Write `{"document": …, "rows": […]}` from batches of rows that are JSON already."""
    unit = body.document.unit
    document = {
        "id": body.document.id,
        "kind": unit.kind,
        "site": unit.site,
        "date": unit.date or None,
        "subType": unit.sub_type or None,
        "zone": unit.zone.name,
        "timezoneSource": "offset" if unit.zone.source == v1.TIMEZONE_SOURCE_OFFSET else "iana",
        "simulated": unit.source.simulated,
        "rowCount": body.document.row_count,
        **(extra or {}),
    }
    out.write(f'{{"document":{json.dumps(document, ensure_ascii=False)},"rows":['.encode())
    separator = "\n"
    for rows in batches:
        # A lone surrogate comes out as \udXXX, which is its JSON escape.
        out.write((separator + ",\n".join(rows)).encode("utf-8", "backslashreplace"))
        separator = ",\n"
    out.write(b"\n]}\n")


def json_rows(view: View, run: RunQuery) -> Iterator[list[str]]:
    keys = (encode_basestring(output.column.header).replace("%", "%%") for output in view.outputs)
    template = "{" + ",".join(f"{key}:%s" for key in keys) + "}"
    for batch in view.batches(run):
        columns = map(_json_values, view.outputs, batch)
        yield [template % row for row in zip(*columns, strict=True)]


def _json_values(output: Output, values: Values) -> list[str]:
    if output.is_json:
        return [value or "null" for value in values]
    if output.column.type is CellType.NUMBER:
        return [repr(n) if n is not None and math.isfinite(n) else "null" for n in values]
    if output.column.type is CellType.TIME:
        return [f'"{moment.isoformat()}"' if moment else "null" for moment in values]
    return ["null" if value is None else encode_basestring(value) for value in values]
