import asyncio

from datadownload_services.runtime.rpc.precedence import Precedence

_LONG = 3600


async def is_waiting(task):
    for _ in range(10):
        await asyncio.sleep(0)
    return not task.done()


async def test_a_batch_waits_for_the_calls_under_way_but_not_for_later_ones():
    precedence = Precedence(_LONG)
    with precedence.taken():
        with precedence.taken():
            batch = asyncio.create_task(precedence.give())
            assert await is_waiting(batch)
        assert await is_waiting(batch)
    with precedence.taken():
        assert not await is_waiting(batch)


async def test_a_slow_call_loses_its_precedence():
    precedence = Precedence(0.01)
    with precedence.taken():
        await asyncio.wait_for(precedence.give(), 30)

        assert not await is_waiting(asyncio.create_task(precedence.give()))


async def test_a_cancelled_batch_leaves_the_others_waiting():
    precedence = Precedence(_LONG)
    with precedence.taken():
        cancelled, other = (asyncio.create_task(precedence.give()) for _ in range(2))
        assert await is_waiting(cancelled)
        cancelled.cancel()

        assert await is_waiting(other)
    assert not await is_waiting(other)
