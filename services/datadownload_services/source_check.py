"""Prints what `source check` finds."""

from collections.abc import Sequence
from contextlib import aclosing

from datadownload.cli.tables import print_cells
from datadownload.cli.text import say
from datadownload_services.kinds.registry import load_kinds
from datadownload_services.runtime.settings import Settings
from datadownload_services.sources.check import check
from datadownload_services.sources.registry import Sources

_CELL_WIDTH = 40


async def run(settings: Settings, site: str, date: str, kinds: Sequence[str]) -> bool:
    """Whether nothing is wrong."""
    is_right = True
    sources = Sources(settings, load_kinds(settings))
    async with aclosing(check(sources, site, date, kinds)) as findings:
        async for finding in findings:
            is_right &= not finding.problems
            say(f"{finding.subject}: {finding.summary}")
            if finding.rows:
                header, *rows = finding.rows
                print_cells(header, ([_cell(value) for value in row] for row in rows), "    ")
            if finding.found:
                counts = (f"{key} {count:,}" for key, count in finding.found.items())
                say(f"  found: {', '.join(counts)}")
            for doubt in finding.doubts:
                say(f"  doubt: {doubt}")
            for problem in finding.problems:
                say(f"  wrong: {problem}")
            for note in finding.notes:
                say(f"  note: {note}")
    return is_right


def _cell(value: object) -> str:
    text = "-" if value is None else str(value)
    return text if len(text) <= _CELL_WIDTH else f"{text[: _CELL_WIDTH - 1]}…"
