"""The formats that most kinds share.

A rendered file depends on the document's identity and body alone, never on when or where it was
fetched or rendered.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from datadownload import v1
from datadownload_services.formats.arrays import Array, bytes_of
from datadownload_services.formats.csv import write_csv
from datadownload_services.formats.json_rows import json_objects
from datadownload_services.formats.spelling import joined
from datadownload_services.formats.xlsx import write_xlsx
from datadownload_services.kinds.views import RunQuery, View


@dataclass(frozen=True)
class Body:
    document: v1.Document
    run: RunQuery


@dataclass(frozen=True)
class Renderer:
    write: Callable[[Body, BinaryIO], None]
    # All that it reads.
    views: Sequence[View]
    # Change it with the output, so that cached files are made again.
    version: str = "1"


def as_xlsx(*views: View, version: str = "1") -> Renderer:
    return Renderer(
        lambda body, out: write_xlsx(out, [v.sheet(body.run) for v in views]), views, version
    )


def as_csv(view: View) -> Renderer:
    return Renderer(lambda body, out: write_csv(out, view.sheet(body.run)), [view], version="2")


def as_json(view: View) -> Renderer:
    return Renderer(lambda body, out: write_envelope(out, body, json_rows(view, body.run)), [view])


def write_envelope(
    out: BinaryIO,
    body: Body,
    batches: Iterable[Array],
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
    for number, rows in enumerate(batches):
        # The first row has no comma before it.
        out.write(bytes_of(joined(",\n", rows))[number == 0 :])
    out.write(b"\n]}\n")


def json_rows(view: View, run: RunQuery) -> Iterator[Array]:
    keys = [output.column.header for output in view.outputs]
    holding_json = [output.column.header for output in view.outputs if output.is_json]
    return (json_objects(keys, batch, holding_json) for batch in view.batches(run))
