"""A task of 10 items, alone and beside another user's task of 200,000."""

import asyncio
from collections.abc import AsyncIterator
from statistics import median

from benchmarks.product import Product, running_product
from benchmarks.results import Result
from benchmarks.work import Work
from datadownload import AsyncClient, v1


async def measure(upstream: str) -> AsyncIterator[Result]:
    huge = Work.new(200, 500)
    all_at_once = {"DATADOWNLOAD_TASKS__MAX_PLANNED_PER_USER": str(huge.item_count)}
    async with (
        running_product(upstream, all_at_once) as product,
        await product.another_user() as other,
    ):
        alone = median([await _small(product, other) for _ in range(5)])
        task, planning, fetching = await product.create(huge), list[float](), list[float]()
        while len(fetching) < 10:
            task = await product.client.tasks.get(task.id)
            times = planning if task.total_count < huge.item_count else fetching
            times.append(await _small(product, other))
            await asyncio.sleep(1)
        assert task.state == v1.TASK_STATE_RUNNING
    for stage, times in (("is planned", planning), ("is fetched", fetching)):
        yield Result(
            f"10 items while a task of 200,000 {stage}",
            max(times),
            "s",
            at_most=round(3 * alone + 2, 2),
            detail=f"slowest of {len(times)}; median {median(times):.2f} s; {alone:.2f} s alone",
        )


async def _small(product: Product, client: AsyncClient) -> float:
    _, seconds = await product.fetch(Work.new(1, 5), client)
    return seconds
