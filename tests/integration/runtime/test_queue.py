import asyncio
import contextlib

from tests.support.waiting import eventually


async def test_emptying_redis_is_no_error_and_wake_ups_go_on(new_stack, logged_errors):
    async with new_stack(roles=["account"]) as stack:
        queue, stop, wakes = await stack.process.queue("test"), asyncio.Event(), []
        database = (await stack.redis.client_info())["db"]

        async def on_wake():
            wakes.append(True)

        async def is_waiting():
            clients = await stack.redis.client_list()
            return any("b" in each["flags"] and int(each["db"]) == database for each in clients)

        listening = asyncio.create_task(queue.listen(on_wake, stop))
        await eventually(is_waiting)
        await stack.redis.flushdb()
        await queue.wake()
        await eventually(lambda: wakes)
        await eventually(is_waiting)
        stop.set()
        await listening

    assert logged_errors == []


async def test_a_listener_stops_although_its_read_swallows_the_cancellation(new_stack, monkeypatch):
    async with new_stack(roles=["account"]) as stack:
        queue, reading, stop = await stack.process.queue("test"), asyncio.Event(), asyncio.Event()
        real = queue._broker.listen

        async def deaf_once():
            reading.set()
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
            async for message in real():
                yield message

        monkeypatch.setattr(queue._broker, "listen", deaf_once)
        listener = asyncio.create_task(queue.listen(reading.wait, stop))
        await reading.wait()
        stop.set()

        assert (await asyncio.wait([listener], timeout=20))[0] == {listener}
