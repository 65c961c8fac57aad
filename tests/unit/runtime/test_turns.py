import asyncio

import structlog

from datadownload_services.runtime.work.turns import Turns


async def work(turns, task_id, served):
    structlog.contextvars.bind_contextvars(task_id=task_id)
    async with turns.taken():
        served.append(task_id)
        await asyncio.sleep(0)


async def test_a_late_small_task_alternates_with_a_large_one():
    turns, served = Turns(1), []

    await asyncio.gather(*(work(turns, name, served) for name in "AAAAAAbb"))

    assert "".join(served) == "AAbAbAAA"


async def test_no_place_is_lost_to_a_waiter_that_is_cancelled_before_or_as_it_is_served():
    turns, served = Turns(1), []
    async with turns.taken():
        early, late, last = (asyncio.create_task(work(turns, name, served)) for name in "abc")
        await asyncio.sleep(0)
        early.cancel()
    late.cancel()

    await last

    assert served == ["c"]
