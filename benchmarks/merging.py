"""Merged tables of 100,000 log rows, and of ten times as many."""

from collections.abc import AsyncIterator

from benchmarks.packing import pack
from benchmarks.product import running_product
from benchmarks.results import Result
from benchmarks.upstream import DAY_ROWS
from benchmarks.usage import measuring
from benchmarks.work import Work
from datadownload.selections import MERGE_FORMATS


async def measure(upstream: str) -> AsyncIterator[Result]:
    works = [Work.new(sites, 10, "mqtt-log:201") for sites in (5, 50)]
    async with running_product(upstream) as product:
        tasks = [(await product.fetch(work))[0] for work in works]
        # CSV comes first, while the workers have yet to load pyarrow.
        for merge in MERGE_FORMATS:
            peaks = []
            for work, task in zip(works, tasks, strict=True):
                with measuring(product) as usage:
                    package, seconds = await pack(product, task, merge)
                peaks.append(usage.peaks)
                rows = work.item_count * DAY_ROWS
                detail = f"a ZIP of {package.size / 1e6:.1f} MB\n{usage.memory}\n{usage.cpu}"
                yield Result(f"{rows:,} rows as {merge}", rows / seconds, "rows/s", detail=detail)
            small, large = peaks
            growth = max(large[name] / small[name] for name in small)
            yield Result(f"Ten times the rows as {merge}: peak memory", growth, "×", at_most=1.5)
