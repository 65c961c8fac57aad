import asyncio
import json
from contextlib import aclosing

import pytest

from datadownload import v1
from datadownload.errors import Unavailable
from tests.local.harness import SERVER, clean_environment
from tests.operations.outside import ORDER, readiness
from tests.operations.replicas import calling, running_replica, who_answers
from tests.support.stack import free_address, merged, without
from tests.support.waiting import eventually


async def test_a_drain_ends_watches_refuses_new_calls_and_finishes_those_in_flight():
    async with running_replica() as replica, calling(replica.address) as tasks:
        replica.may_answer.clear()
        in_flight = asyncio.create_task(who_answers(tasks))
        await replica.asked.wait()
        async with aclosing(tasks.watch_task(v1.WatchTaskRequest())) as watch:
            await anext(watch)
            drain = asyncio.create_task(replica.exits.aclose())
            with pytest.raises(Unavailable, match="shutting down"):
                await anext(watch)
        with pytest.raises(Unavailable):
            await who_answers(tasks)
        assert not drain.done()

        replica.may_answer.set()

        assert await in_flight == replica.address
        await drain


async def test_sigterm_lets_a_worker_finish_its_fetch_and_take_no_other(new_stack, site):
    address = free_address()
    own = {
        "monitor": {"listen": address},
        "tasks": {"fetches_per_worker": 1},
        "work": {"drain_timeout": 120},
    }
    async with new_stack(roles=without("fetch-worker", "gateway")) as stack:
        variables = {
            f"DATADOWNLOAD_{key.upper()}": value if isinstance(value, str) else json.dumps(value)
            for key, value in merged(stack._values, own).items()
        }
        worker = await asyncio.create_subprocess_exec(
            *SERVER, "serve", "fetch-worker", env=clean_environment(**variables)
        )
        try:
            with site.gate(kind="power-flow") as gate:
                task = await stack.admin.tasks.create([site.serial], **ORDER)
                await gate.arrived()
                await eventually(lambda: readiness(address), equals={"status": "ready"})
                worker.terminate()
                await eventually(lambda: readiness(address), equals={"status": "draining"})
            assert await worker.wait() == 0
        finally:
            if worker.returncode is None:
                worker.kill()
                await worker.wait()

        states = sorted([item.state async for item in stack.admin.tasks.items(task.id)])
    assert states == [v1.ITEM_STATE_PENDING, v1.ITEM_STATE_SUCCESS]
    assert site.fetches(kind="power-flow") == 1
