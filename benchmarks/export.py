"""A SQL module that settings alone add, beside a cursor loop into write-only openpyxl."""

import asyncio
import os
import statistics
import tempfile
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

import asyncpg
import openpyxl

from benchmarks.product import Product, running_product
from benchmarks.results import Result
from benchmarks.usage import Usage, measuring
from datadownload_services.local.stores import STORES, running_stores

_ROWS, _COLUMNS, _BATCH_ROWS, _ROUNDS = 200_000, 10, 2000, 3
_TABLE = f"""
CREATE TABLE orders AS SELECT
    n::bigint AS id,
    'SO-' || lpad(n::text, 9, '0') AS number,
    'Customer ' || n * 7919 % 5000 AS customer,
    (ARRAY['福州', 'Berlin', 'São Paulo', 'Pune'])[1 + n % 4] AS city,
    (ARRAY['open', 'paid', 'shipped'])[1 + n % 3] AS state,
    1 + n % 17 AS quantity,
    (n * 37 % 100000 / 100.0)::numeric(12, 2) AS total,
    n % 977 / 8.0::float8 AS weight,
    timestamp '2026-01-01' + n * interval '61 seconds' AS placed,
    CASE WHEN n % 5 > 0 THEN md5(n::text) || ' & <more>' END AS note
FROM generate_series(1, {_ROWS}) n;
ALTER TABLE orders ADD PRIMARY KEY (id);
ANALYZE orders
"""
_MODULE = {
    "QUERY": "SELECT * FROM orders WHERE id <= $last",
    "KEY": "id",
    "FILTERS__LAST": "integer",
}


async def measure(upstream: str) -> AsyncIterator[Result]:
    async with _running_database() as (url, folder):
        module = {
            f"DATADOWNLOAD_EXPORTS__MODULES__ORDERS__{key}": value
            for key, value in (_MODULE | {"URL": url}).items()
        }
        exported, scripted = folder / "exported.xlsx", folder / "scripted.xlsx"
        async with running_product(upstream, module) as product:
            load = os.getloadavg()[0]
            _, small = await _export(product, _ROWS // 10, exported)
            runs, script_times = [], []
            # In turns, so that other work on the machine falls on both.
            for _ in range(_ROUNDS):
                runs.append(await _export(product, _ROWS, exported))
                script_times.append(await _script(url, scripted))
        await asyncio.to_thread(_compare, exported, scripted)

    times, usages = zip(*runs, strict=True)
    detail = (
        f"seconds: {_listed(times)} against {_listed(script_times)}; "
        f"load average {load:.1f} before\n{usages[-1].cpu}"
    )
    ratio = statistics.median(script_times) / statistics.median(times)
    yield Result(f"{_ROWS:,} rows, against a loop into openpyxl", ratio, "×", 5, detail=detail)
    large = {name: max(usage.peaks[name] for usage in usages) for name in small.peaks}
    growth = max(large[name] / small.peaks[name] for name in large)
    detail = f"{small.memory}\n{Usage(peaks=large).memory}"
    yield Result("Ten times the rows: peak memory", growth, "×", at_most=1.5, detail=detail)


@asynccontextmanager
async def _running_database() -> AsyncIterator[tuple[str, Path]]:
    """The operator's own PostgreSQL, and a folder for files."""
    postgres = [store for store in STORES if store.name == "postgres"]
    with tempfile.TemporaryDirectory(prefix="datadownload-bench-") as scratch:
        async with running_stores(Path(scratch, "data"), postgres) as stores:
            url = stores.environment["DATADOWNLOAD_POSTGRES_URL"]
            database = await asyncpg.connect(url)
            await database.execute(_TABLE)
            await database.close()
            yield url, Path(scratch)


async def _export(product: Product, rows: int, path: Path) -> tuple[float, Usage]:
    """Seconds from the request to a checked file on disk."""
    with measuring(product) as usage:
        began = time.perf_counter()
        saved = await product.client.exports.download("orders", {"last": rows}, output=path)
        seconds = time.perf_counter() - began
    assert saved.package.done_count == rows
    return seconds, usage


async def _script(url: str, path: Path) -> float:
    began = time.perf_counter()
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    database = await asyncpg.connect(url)
    async with database.transaction():
        query = await database.prepare("SELECT * FROM orders ORDER BY id")
        sheet.append([column.name for column in query.get_attributes()])
        cursor = await query.cursor()
        while rows := await cursor.fetch(_BATCH_ROWS):
            for row in rows:
                sheet.append(tuple(row))
    await database.close()
    workbook.save(path)
    return time.perf_counter() - began


def _compare(exported: Path, scripted: Path) -> None:
    count = 0
    for ours, theirs in zip(_rows(exported), _rows(scripted), strict=True):
        assert ours == theirs, (ours, theirs)
        count += 1
    assert count == 1 + _ROWS


def _rows(path: Path) -> Iterator[list[object]]:
    with closing(openpyxl.load_workbook(path, read_only=True)) as workbook:
        for row in workbook.worksheets[0].values:
            # openpyxl writes no cell for a null at a row's end.
            yield [*row, *[None] * (_COLUMNS - len(row))]


def _listed(times: Iterable[float]) -> str:
    return ", ".join(f"{seconds:.2f}" for seconds in times)
