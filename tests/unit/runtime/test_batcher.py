import asyncio

import structlog

from datadownload.errors import InvalidArgument, Unavailable
from datadownload_services.runtime.batcher import Batcher
from datadownload_services.runtime.rpc.holders import acting_for


async def test_no_call_is_made_as_another_user():
    async def run(values):
        await asyncio.sleep(0.001)
        return [acting_for.get()] * len(values)

    batcher = Batcher(run)

    async def call(user, turns=0):
        acting_for.set(user)
        for _ in range(turns):
            await asyncio.sleep(0)
        return await batcher(user)

    assert await asyncio.gather(call("ada"), call("bob"), call("eve", 3)) == ["", "", "eve"]


async def test_a_bad_value_fails_only_its_own_caller():
    async def run(values):
        if 3 in values:
            raise InvalidArgument("three")
        return values

    results = await asyncio.gather(*map(Batcher(run), range(6)), return_exceptions=True)

    assert [str(result) for result in results] == ["0", "1", "2", "three", "4", "5"]


async def test_an_outage_is_not_asked_again_for_each_value():
    batches = []

    async def run(values):
        batches.append(values)
        raise Unavailable("away")

    results = await asyncio.gather(*map(Batcher(run), range(3)), return_exceptions=True)

    assert (batches, list(map(type, results))) == ([[0, 1, 2]], [Unavailable] * 3)


async def test_a_small_task_shares_the_next_batch_with_a_large_one_that_came_first():
    batches = []

    async def run(values):
        batches.append(values)
        return values

    batcher = Batcher(run, most=4)

    async def call(task_id, value):
        structlog.contextvars.bind_contextvars(task_id=task_id)
        return await batcher(value)

    await asyncio.gather(*(call("large", n) for n in range(7)), *(call("small", c) for c in "ab"))

    assert batches == [[0, 1, "a", "b"], [2, 3, 4, 5], [6]]


async def test_calls_that_arrive_during_a_pause_join_the_batch():
    batches, resumed = [], asyncio.Event()

    async def run(values):
        batches.append(values)
        return values

    batcher = Batcher(run, pause=resumed.wait)
    calls = []
    for value in (1, 2):
        calls.append(asyncio.create_task(batcher(value)))
        await asyncio.sleep(0.001)
    assert batches == []
    resumed.set()

    assert (await asyncio.gather(*calls), batches) == ([1, 2], [[1, 2]])


async def test_only_a_full_batch_goes_beside_another():
    batches, answered = [], asyncio.Event()

    async def run(values):
        batches.append(values)
        await answered.wait()
        return values

    batcher, calls, sent = Batcher(run, most=2, at_once=2), [], []
    for value in range(5):
        calls.append(asyncio.create_task(batcher(value)))
        for _ in range(10):
            await asyncio.sleep(0)
        sent.append(len(batches))
    answered.set()

    assert await asyncio.gather(*calls) == [0, 1, 2, 3, 4]
    assert (sent, batches) == ([1, 1, 2, 2, 2], [[0], [1, 2], [3, 4]])
