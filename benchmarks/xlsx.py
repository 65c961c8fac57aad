"""The XLSX writer beside write-only openpyxl, on the same typed rows."""

import tempfile
import time
from collections.abc import AsyncIterator, Callable
from datetime import datetime
from pathlib import Path

from benchmarks.results import Result
from benchmarks.scripts import Rows, write_with_openpyxl
from benchmarks.upstream import log_rows
from datadownload_services.formats.sheet import Column, Sheet
from datadownload_services.formats.xlsx import write_xlsx

_ROWS, _BATCH_ROWS = 100_000, 2000
_TIMES = ("deviceTime", "eventTime")


async def measure(_: str) -> AsyncIterator[Result]:
    rows: Rows = log_rows("Asia/Seoul", "2024-06-01", 0, _ROWS, _ROWS)
    for row in rows:
        row.update({name: datetime.fromisoformat(row[name]) for name in _TIMES})
    ours, theirs = _rate(_write, rows), _rate(write_with_openpyxl, rows)
    detail = f"{ours:,.0f} rows a CPU second against {theirs:,.0f}"
    yield Result("XLSX, against write-only openpyxl", ours / theirs, "×", 10, detail=detail)


def _write(rows: Rows, path: Path) -> None:
    columns = [Column(name, 20) for name in rows[0]]
    batches = (
        list(zip(*(row.values() for row in rows[start : start + _BATCH_ROWS]), strict=True))
        for start in range(0, len(rows), _BATCH_ROWS)
    )
    with path.open("wb") as file:
        write_xlsx(file, [Sheet("Log", columns, batches)])


def _rate(write: Callable[[Rows, Path], None], rows: Rows) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        began = time.process_time()
        write(rows, Path(scratch, "log.xlsx"))
        return len(rows) / (time.process_time() - began)
