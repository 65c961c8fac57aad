from collections import Counter

import grpc

from datadownload.grpc_transport import open_channel
from tests.operations.replicas import calling, running_replica, who_answers
from tests.support.waiting import eventually


async def test_calls_take_turns_over_replicas_and_leave_one_that_has_drained():
    async with (
        running_replica() as one,
        running_replica() as two,
        calling(f"ipv4:{one.address},{two.address}") as tasks,
    ):
        for replica in (one, two):
            await eventually(lambda: who_answers(tasks), equals=replica.address)
        together = Counter([await who_answers(tasks) for _ in range(10)])
        await one.exits.aclose()
        alone = Counter([await who_answers(tasks) for _ in range(10)])

    assert together == {one.address: 5, two.address: 5}
    assert alone == {two.address: 10}


async def test_a_connection_is_retired_at_its_age_and_its_call_is_not():
    async with (
        running_replica(max_connection_age=0.2) as replica,
        calling(replica.address) as tasks,
        open_channel(replica.address) as channel,
    ):
        replica.may_answer.clear()
        call = channel.unary_unary("/datadownload.v1.TaskService/GetTask")(b"")
        await replica.asked.wait()
        await channel.wait_for_state_change(grpc.ChannelConnectivity.READY)
        replica.may_answer.set()

        assert replica.address.encode() in await call
        assert await who_answers(tasks) == replica.address
