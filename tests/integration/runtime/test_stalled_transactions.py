import asyncio

from datadownload_services.runtime.stores.mongo import connect_mongo
from datadownload_services.runtime.stores.queries import index
from tests.support.waiting import eventually


class Stalled:
    """A transaction that adds one to a counter, and waits before its first commit."""

    def __init__(self, mongo, counters):
        self.runs, self.go_on = 0, asyncio.Event()
        self._counters = counters
        self.task = asyncio.create_task(mongo.transaction(self._steps))

    async def _steps(self, session):
        await self._counters.update_one({"_id": 1}, {"$inc": {"n": 1}}, session=session)
        self.runs += 1
        await self.go_on.wait()


async def stall(stack):
    mongo = await stack.process.mongo()
    counters = await mongo.collection("Counter", index("n", "n"))
    await counters.insert_one({"_id": 1, "n": 0})
    stalled = Stalled(mongo, counters)
    await eventually(lambda: stalled.runs)
    return stalled, counters


async def test_a_stalled_transaction_loses_its_locks_and_later_runs_again(new_stack):
    async with new_stack(roles=["account"], work={"lease_ttl": 1}) as stack:
        stalled, counters = await stall(stack)

        blocked = asyncio.ensure_future(counters.update_one({"_id": 1}, {"$inc": {"n": 10}}))
        await eventually(blocked.done)
        stalled.go_on.set()
        await stalled.task

        assert stalled.runs > 1
        assert await counters.find_one() == {"_id": 1, "n": 11}


async def test_a_transaction_on_another_database_is_left_alone(new_stack, stores):
    async with (
        new_stack(roles=["account"]) as stack,
        connect_mongo(stores.environment["DATADOWNLOAD_MONGODB_URL"]) as other,
    ):
        stalled, _ = await stall(stack)

        await other.end_stalled_transactions(idle_for=0)
        stalled.go_on.set()
        await stalled.task

    assert stalled.runs == 1
