"""A task of a million items, and a day of a million rows."""

import asyncio
import time
from collections.abc import AsyncIterator

from benchmarks.product import running_product
from benchmarks.responsiveness import limits, probing
from benchmarks.results import Result
from benchmarks.usage import measuring
from benchmarks.work import Work
from datadownload import v1

_FETCHING_SECONDS = 120


async def million_items(upstream: str) -> AsyncIterator[Result]:
    work = Work.new(1000, 500)
    all_at_once = {"DATADOWNLOAD_TASKS__MAX_PLANNED_PER_USER": str(work.item_count)}
    async with running_product(upstream, all_at_once) as product:
        with measuring(product) as usage:
            async with probing(product) as latencies:
                began, task = time.perf_counter(), await product.create(work)
                while task.total_count < work.item_count:
                    assert task.state in (v1.TASK_STATE_PENDING, v1.TASK_STATE_RUNNING), task
                    await asyncio.sleep(1)
                    task = await product.client.tasks.get(task.id)
                planning, done_by_then = time.perf_counter() - began, task.done_count
                await asyncio.sleep(_FETCHING_SECONDS)
                task = await product.client.tasks.get(task.id)
    assert not task.failed_count, task
    fetched = f"then {task.done_count - done_by_then:,} were fetched in {_FETCHING_SECONDS} s"
    yield Result("1,000,000 items: planning", planning, "s", detail=f"{fetched}\n{usage.cpu}")
    for result in limits("1,000,000 items", usage, latencies):
        yield result


async def million_rows(upstream: str) -> AsyncIterator[Result]:
    async with running_product(upstream) as product:
        with measuring(product) as usage:
            async with probing(product) as latencies:
                seconds = await product.download(Work.new(1, 1, "mqtt-log:201", prefix="LONG"))
    yield Result("1,000,000 rows: request to ZIP", seconds, "s", detail=usage.cpu)
    for result in limits("1,000,000 rows", usage, latencies):
        yield result
