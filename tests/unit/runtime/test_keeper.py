import asyncio
from contextlib import suppress

from datadownload_services.runtime.keeper import Keeper
from tests.support.waiting import eventually


async def test_one_call_renews_all_that_is_held_and_each_is_released_as_its_block_ends():
    renewals, released = [], []

    async def renew(things):
        renewals.append(things)

    async def release(thing):
        released.append(thing)

    keeper = Keeper(renew, release)
    async with keeper.holding("a", 0.003):
        async with keeper.holding("b", 0.003):
            await eventually(lambda: ["a", "b"] in renewals)
        assert released == ["b"]
        await eventually(lambda: renewals[-1] == ["a"])

    assert released == ["b", "a"]


async def test_renewal_ends_with_its_block_even_if_it_swallows_a_cancellation():
    renewals = []

    async def renew(_):
        renewals.append(asyncio.current_task())
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()

    keeper = Keeper(renew)
    async with keeper.holding("a", 0.003):
        await eventually(lambda: renewals)

    await eventually(renewals[0].done)
    assert keeper._next is None
