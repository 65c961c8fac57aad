import asyncio
from collections import defaultdict
from functools import partial
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

from datadownload import v1
from datadownload.grpc_transport import GrpcTransport, open_channel
from datadownload.v1 import stubs
from datadownload_services.runtime.rpc import server
from datadownload_services.runtime.rpc.access import Caller
from datadownload_services.runtime.rpc.peers import Peers
from datadownload_services.runtime.rpc.precedence import Precedence
from datadownload_services.runtime.rpc.tokens import USER_TOKEN_PREFIX, Signer
from datadownload_services.runtime.settings import GrpcSettings
from tests.gateway.scripted import free_address


class Watched(Precedence):
    def __init__(self, asked):
        super().__init__(precedes_for=3600)
        self._asked = asked

    async def give(self):
        self._asked.set()
        await super().give()


async def test_only_calls_for_large_tasks_wait_for_a_users_call(monkeypatch):
    answered, user_is_in, bulk_is_in, user_may_end = [], *(asyncio.Event() for _ in range(3))

    async def get_task(request, caller):
        if request.id == "user":
            user_is_in.set()
            await user_may_end.wait()
        answered.append(request.id)
        return v1.Task()

    monkeypatch.setattr(server, "Precedence", partial(Watched, bulk_is_in))
    gatekeeper = SimpleNamespace(admit=AsyncMock(return_value=Caller()))
    descriptor = v1.GetTaskRequest.DESCRIPTOR.file.services_by_name["TaskService"]
    service = server.Service(descriptor, Mock(get_task=get_task), gatekeeper, probes=[])
    address = free_address()
    async with (
        server.serving([service], GrpcSettings(listen=address), drain_timeout=0),
        open_channel(address) as channel,
        asyncio.TaskGroup() as calls,
    ):
        token = (("authorization", f"Bearer {USER_TOKEN_PREFIX}1"),)
        user = stubs.TaskService(GrpcTransport(channel, lambda: token))
        peers = partial(Peers, "task", defaultdict(lambda: channel), Signer("s" * 32, 60))

        calls.create_task(user.get_task(v1.GetTaskRequest(id="user")))
        await user_is_in.wait()
        calls.create_task(peers(bulk=True).tasks.get_task(v1.GetTaskRequest(id="large")))
        await bulk_is_in.wait()
        await peers().tasks.get_task(v1.GetTaskRequest(id="small"))
        user_may_end.set()

    assert answered == ["small", "user", "large"]
