"""The site-by-day grid, a character for each day."""

import shutil
from collections.abc import Iterable, Sequence

import click
from rich.cells import cell_len

from datadownload import v1
from datadownload.cli.tables import padded
from datadownload.cli.text import joined, note, plain

_MARKS = {
    v1.ITEM_STATE_SUCCESS: ("#", "data"),
    v1.ITEM_STATE_SKIPPED: (".", "no data"),
    v1.ITEM_STATE_PARTIAL: ("~", "partial"),
    v1.ITEM_STATE_FAILED: ("X", "failed"),
    v1.ITEM_STATE_PENDING: ("?", "pending"),
    v1.ITEM_STATE_DELETED: ("-", "deleted"),
}
_DOUBTFUL = ("!", "doubts")
_NOT_ASKED = (" ", "")
_FEWEST_DAYS = 31
_MONTH_LABEL = len("2026-09")


def print_coverage(blocks: Iterable[v1.TaskCoverage]) -> None:
    drawn = False
    for block in blocks:
        if block.sites:
            click.echo("\n".join(grid(block, shutil.get_terminal_size().columns)))
            drawn = True
    if drawn:
        click.echo(
            "   ".join(f"{mark} {meaning}" for mark, meaning in (*_MARKS.values(), _DOUBTFUL))
        )
    else:
        note("Nothing has been planned.")


def grid(block: v1.TaskCoverage, width: int) -> list[str]:
    """A range too long for `width` continues in further bands."""
    names = [plain(site.site) for site in block.sites]
    margin = max(map(cell_len, names)) + 2
    span = max(width - margin, _FEWEST_DAYS)
    lines = []
    for start in range(0, len(block.dates), span):
        lines += [" " * margin + line for line in _heading(block.dates[start : start + span])]
        for name, site in zip(names, block.sites, strict=True):
            lines.append(padded(name, margin) + _days(site)[start : start + span])
        lines.append("")
    for name, site in zip(names, block.sites, strict=True):
        if site.undated or site.reason:
            remark = site.reason or f"without a date: {_mark(site.undated)[1]}"
            lines.append(padded(name, margin) + joined(_mark(site.undated)[0], plain(remark)))
    return [line.rstrip() for line in lines]


def _days(site: v1.SiteCoverage) -> str:
    """A failure matters more than a doubt."""
    doubtful = {n for n in site.doubtful_days if site.days[n] == v1.ITEM_STATE_SUCCESS}
    return "".join((_DOUBTFUL if n in doubtful else _mark(s))[0] for n, s in enumerate(site.days))


def _mark(state: v1.ItemState.ValueType) -> tuple[str, str]:
    return _MARKS.get(state, _NOT_ASKED)


def _heading(dates: Sequence[str]) -> list[str]:
    """Months, and under them each day of the month, to be read downwards."""
    months = ""
    for column, date in enumerate(dates):
        if column == 0 or date.endswith("-01"):
            # A month with only a few days here gives way to the next one's label.
            months = (months if len(months) < column else "").ljust(column) + date[:_MONTH_LABEL]
    return [months, "".join(date[-2] for date in dates), "".join(date[-1] for date in dates)]
