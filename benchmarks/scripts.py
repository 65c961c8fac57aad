"""What people would write in place of the product: fetch, write the files, zip, store nothing."""

import json
import multiprocessing
import os
import tempfile
import time
import zipfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import openpyxl
import orjson
import rustpy_xlsxwriter
import urllib3

from benchmarks.work import CONNECTIONS, Work

Rows = list[dict[str, Any]]
# A site, a day and a kind.
Unit = tuple[str, str, str]


def write_with_openpyxl(rows: Rows, path: Path) -> None:
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    sheet.append(list(rows[0]))
    for row in rows:
        sheet.append(list(row.values()))
    workbook.save(path)


def _write_with_rust(rows: Rows, path: Path) -> None:
    rustpy_xlsxwriter.write_worksheet(rows, str(path))


@dataclass(frozen=True)
class _Fetcher:
    url: str
    folder: Path
    parse: Callable[[bytes], Any]
    write_sheet: Callable[[Rows, Path], None]

    def run(self, units: Sequence[Unit], threads: int) -> None:
        with urllib3.PoolManager(maxsize=threads) as http, ThreadPoolExecutor(threads) as pool:
            list(pool.map(partial(self._fetch, http), units))

    def _fetch(self, http: urllib3.PoolManager, unit: Unit) -> None:
        site, day, kind = unit
        url, path = f"{self.url}/sites/{site}", self.folder / f"{site}_{day}"
        if kind == "power-flow":
            points = http.request("GET", f"{url}/power-flow?date={day}").data
            path.with_suffix(".html").write_bytes(b"<script>const day = %s</script>" % points)
            return
        rows, cursor = [], "0"
        while cursor:
            reply = http.request("GET", f"{url}/mqtt-log?date={day}&cmdType=201&cursor={cursor}")
            page = self.parse(reply.data)
            rows += page["rows"]
            cursor = page["next"]
        self.write_sheet(rows, path.with_suffix(".xlsx"))


def plain(url: str, work: Work) -> float:
    """Seconds, with 16 threads and write-only openpyxl."""

    def fetch(folder: Path) -> None:
        _Fetcher(url, folder, json.loads, write_with_openpyxl).run(_units(work), CONNECTIONS)

    return _timed(work, fetch, zipfile.ZIP_DEFLATED)


def tuned(url: str, work: Work) -> float:
    """Seconds, with a process a core and rustpy-xlsxwriter. Starting the processes is not timed."""
    cores = min(len(os.sched_getaffinity(0)), CONNECTIONS)
    with ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(_settle, range(cores)))

        def fetch(folder: Path) -> None:
            fetcher, units = _Fetcher(url, folder, orjson.loads, _write_with_rust), _units(work)
            shares = [units[n::cores] for n in range(cores)]
            list(pool.map(partial(fetcher.run, threads=CONNECTIONS // cores), shares))

        return _timed(work, fetch, zipfile.ZIP_STORED)


def _settle(_: int) -> None:
    """Long enough for each process to get one call, and so to import this module."""
    time.sleep(1)


def _units(work: Work) -> list[Unit]:
    return [(site, day, kind) for kind in work.kinds for site in work.sites for day in work.days]


def _timed(work: Work, fetch: Callable[[Path], None], compression: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        began = time.perf_counter()
        fetch(Path(scratch))
        files = list(Path(scratch).iterdir())
        with zipfile.ZipFile(Path(scratch, "out.zip"), "w", compression) as archive:
            for file in files:
                archive.write(file, file.name)
        seconds = time.perf_counter() - began
    assert len(files) == work.item_count
    return seconds
