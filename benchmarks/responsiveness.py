"""How quickly another user is answered while the system is busy."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from statistics import quantiles

from benchmarks.product import Product
from benchmarks.results import Result
from benchmarks.usage import Usage
from benchmarks.work import Work
from datadownload import AsyncClient

_INTERVAL = 0.5


@dataclass(frozen=True)
class Latencies:
    creating: list[float] = field(default_factory=list)
    reading: list[float] = field(default_factory=list)


@asynccontextmanager
async def probing(product: Product) -> AsyncIterator[Latencies]:
    """Create a task of one item, and read it, twice a second."""
    latencies, work, stop = Latencies(), Work.new(1, 1, "power-flow"), asyncio.Event()

    async def probe(client: AsyncClient) -> None:
        while not stop.is_set():
            began = time.perf_counter()
            task = await product.create(work, client)
            created = time.perf_counter()
            await client.tasks.get(task.id)
            latencies.creating.append(created - began)
            latencies.reading.append(time.perf_counter() - created)
            await asyncio.sleep(_INTERVAL)

    async with await product.another_user() as client, asyncio.TaskGroup() as group:
        group.create_task(probe(client))
        yield latencies
        stop.set()


def limits(case: str, usage: Usage, latencies: Latencies) -> list[Result]:
    def p95(call: str, seconds: list[float]) -> Result:
        value, calls = 1000 * quantiles(seconds, n=20)[-1], f"{len(seconds)} calls"
        return Result(f"{case}: {call} a task, p95", value, "ms", at_most=150, detail=calls)

    return [
        Result(f"{case}: largest process", usage.peak, "MB", at_most=400, detail=usage.memory),
        p95("creating", latencies.creating),
        p95("reading", latencies.reading),
    ]
