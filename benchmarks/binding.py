"""A new task for documents that are all frozen."""

from collections.abc import AsyncIterator
from statistics import median

from benchmarks.product import running_product
from benchmarks.results import Result
from benchmarks.usage import measuring
from benchmarks.work import Work


async def measure(upstream: str) -> AsyncIterator[Result]:
    work = Work.new(10, 500, "power-flow", prefix="QUIET")
    async with running_product(upstream) as product:
        with measuring(product) as usage:
            _, seconds = await product.fetch(work)
        yield Result(
            "Fetching tiny documents", work.item_count / seconds, "items/s", detail=usage.cpu
        )

        with measuring(product) as usage:
            runs = [await product.fetch(work) for _ in range(3)]
        assert all(task.reused_count == work.item_count for task, _ in runs)
        rate = work.item_count / median(seconds for _, seconds in runs)
        detail = f"{work.item_count:,} items, three times\n{usage.cpu}"
        yield Result("Binding frozen documents", rate, "items/s", at_least=3000, detail=detail)
