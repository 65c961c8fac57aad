"""Documents of one row each: fetching them, and a new task for them once they are frozen."""

from collections.abc import AsyncIterator
from statistics import median

from benchmarks.product import running_product
from benchmarks.results import Result
from benchmarks.usage import measuring
from benchmarks.work import Work

_ROUNDS = 3


async def measure(upstream: str) -> AsyncIterator[Result]:
    async with running_product(upstream) as product:
        costs, rates = [], []
        for _ in range(_ROUNDS):
            work = Work.new(10, 500, "power-flow", prefix="QUIET")
            with measuring(product) as usage:
                _, seconds = await product.fetch(work)
            costs.append(1000 * sum(usage.cpu_seconds.values()) / work.item_count)
            rates.append(work.item_count / seconds)
        detail = f"{median(rates):,.0f} items/s, of {work.item_count:,}\n{usage.cpu}"
        yield Result("CPU for one small document", median(costs), "ms", at_most=5, detail=detail)

        with measuring(product) as usage:
            runs = [await product.fetch(work) for _ in range(_ROUNDS)]
        assert all(task.reused_count == work.item_count for task, _ in runs)
        rate = work.item_count / median(seconds for _, seconds in runs)
        detail = f"{work.item_count:,} items, three times\n{usage.cpu}"
        yield Result("Binding frozen documents", rate, "items/s", at_least=3000, detail=detail)
