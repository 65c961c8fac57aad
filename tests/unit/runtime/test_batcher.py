import asyncio

from datadownload.errors import InvalidArgument, Unavailable
from datadownload_services.runtime.batcher import Batcher
from datadownload_services.runtime.rpc.peers import acting_for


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
