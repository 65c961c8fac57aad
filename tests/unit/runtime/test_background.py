import asyncio
from contextlib import suppress

from datadownload_services.runtime.background import renewing
from tests.support.waiting import eventually


async def test_renewal_ends_with_its_block_even_if_it_swallows_a_cancellation():
    renewals = []

    async def renew():
        renewals.append(asyncio.current_task())
        if len(renewals) == 1:
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()

    async def hold():
        async with renewing(0.03, renew):
            await eventually(lambda: renewals)

    holding = asyncio.create_task(hold())

    await eventually(holding.done)
    assert renewals[0].cancelled()
