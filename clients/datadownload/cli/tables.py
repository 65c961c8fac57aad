"""Messages as tables, as lists of fields, or as JSON.

Nothing is cut or wrapped, so that an id can always be copied or piped.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import click
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from rich.cells import cell_len

from datadownload.cli.text import note, plain

Row = TypeVar("Row", bound=Message)
Columns = Mapping[str, Callable[[Row], object]]

# Rows that are aligned together. A list may be too long to hold.
_BLOCK = 1000


@dataclass(frozen=True)
class Listing:
    """How the user wants a list."""

    as_json: bool
    limit: int | None

    def print(self, rows: Iterable[Row], columns: Columns[Row]) -> None:
        rows = islice(rows, self.limit)
        if self.as_json:
            print_json_list(rows)
        else:
            print_table(rows, columns)


def print_table(rows: Iterable[Row], columns: Columns[Row]) -> None:
    table = _Table([name.upper() for name in columns])
    try:
        for row in rows:
            table.add([plain(str(cell(row))) or "-" for cell in columns.values()])
    finally:
        # Also after an error: a damaged archive has members before the damage.
        table.flush()
    if not table.started:
        note("Nothing to list.")


def print_cells(header: Sequence[str], rows: Iterable[Sequence[str]], indent: str = "") -> None:
    table = _Table([indent + plain(header[0]), *map(plain, header[1:])])
    for first, *rest in rows:
        table.add([indent + plain(first), *map(plain, rest)])
    table.flush()


def print_json_list(rows: Iterable[Message]) -> None:
    started = False
    try:
        for row in rows:
            click.echo(f"{',' if started else '['}\n  {_json(row)}", nl=False)
            started = True
    finally:
        if started:
            click.echo("\n]")
    if not started:
        click.echo("[]")


def print_json(message: Message) -> None:
    click.echo(_json(message, indent=2))


def print_json_line(message: Message) -> None:
    """For a stream that has no end at which to close an array."""
    click.echo(_json(message))


def print_record(record: Row, fields: Columns[Row], as_json: bool) -> None:
    """One message, without the fields that are empty."""
    if as_json:
        print_json(record)
        return
    width = max(map(len, fields))
    for name, field in fields.items():
        if value := str(field(record)):
            click.echo(f"{name:{width}}  {plain(value)}")


def padded(text: str, width: int) -> str:
    return text + " " * (width - cell_len(text))


class _Table:
    def __init__(self, header: Sequence[str]) -> None:
        self.started = False
        self._header = header
        self._widths = [0] * len(header)
        self._lines: list[Sequence[str]] = []

    def add(self, cells: Sequence[str]) -> None:
        if not self.started:
            self.started = True
            self._lines.append(self._header)
        self._lines.append(cells)
        if len(self._lines) > _BLOCK:
            self.flush()

    def flush(self) -> None:
        lines, self._lines = self._lines, []
        for cells in lines:
            self._widths = list(map(max, self._widths, map(cell_len, cells)))
        if lines:
            click.echo("\n".join("  ".join(map(padded, c, self._widths)).rstrip() for c in lines))


def _json(message: Message, indent: int | None = None) -> str:
    # As the REST API writes it. Escaping all but ASCII keeps control characters inert.
    fields = MessageToDict(message, always_print_fields_with_no_presence=True)
    return json.dumps(fields, indent=indent)
