"""A user's share of a service's streams."""

import asyncio
from contextlib import AsyncExitStack, aclosing

import pytest

from datadownload import AsyncClient, errors, v1
from datadownload.grpc_transport import GrpcTransport, open_channel
from datadownload.v1 import stubs
from datadownload_gateway import limits
from datadownload_services.runtime.rpc.access import Caller
from datadownload_services.runtime.rpc.server import Service, serving
from datadownload_services.runtime.settings import GrpcSettings
from tests.support.stack import free_address
from tests.support.waiting import eventually


class Streaming:
    """A TaskService whose streams never end. A token is a user's id, or "service"."""

    def __init__(self):
        self.address, self.exits = free_address(), AsyncExitStack()
        self.admitted, self.sent, self.let_go = 0, 0, asyncio.Event()

    async def admit(self, method, request, authorization):
        self.admitted += 1
        name = authorization.removeprefix("Bearer ")
        return Caller(v1.User(id=name), name if name == "service" else "")

    async def again(self, caller):
        return caller

    async def watch_task(self, request, caller):
        yield v1.Task()
        await asyncio.Event().wait()

    async def open_task_file(self, request, caller):
        try:
            while True:
                self.sent += 1
                yield v1.FileChunk(data=bytes(2**20))
        finally:
            self.let_go.set()

    def __getattr__(self, other_rpc):
        return None

    async def begin(self, what, token):
        tasks = stubs.TaskService(
            GrpcTransport(self.channel, lambda: [("authorization", f"Bearer {token}")])
        )
        if what == "watches":
            stream = tasks.watch_task(v1.WatchTaskRequest())
        else:
            stream = tasks.open_task_file(v1.OpenTaskFileRequest())
        await anext(await self.exits.enter_async_context(aclosing(stream)))
        return stream


@pytest.fixture
async def server():
    server = Streaming()
    service = Service(stubs.TaskService.DESCRIPTOR, server, server, [])
    async with (
        serving([service], GrpcSettings(listen=server.address), drain_timeout=0),
        open_channel(server.address) as server.channel,
        server.exits,
    ):
        yield server


@pytest.mark.parametrize(
    ("what", "other", "most"), [("watches", "downloads", 64), ("downloads", "watches", 24)]
)
async def test_a_user_has_a_share_of_each_kind_of_stream(server, what, other, most):
    for _ in range(most):
        await server.begin(what, "alice")
    with pytest.raises(errors.ResourceExhausted, match=f"{most} {what}") as refused:
        await server.begin(what, "alice")
    assert refused.value.reason == "TOO_MANY_STREAMS"
    await server.begin(other, "alice")
    await server.begin(what, "bob")


async def test_a_service_has_no_limit(server):
    for _ in range(limits.MAX_WATCHES + 1):
        await server.begin("watches", "service")


async def test_the_sdk_waits_for_a_place_beyond_its_patience_with_faults(server):
    held = [await server.begin("watches", "alice") for _ in range(limits.MAX_WATCHES)]
    async with (
        AsyncClient(server.address, "alice", retry_seconds=0.001) as client,
        aclosing(client.tasks.watch("t")) as watch,
    ):
        first, before = asyncio.ensure_future(anext(watch)), server.admitted
        await eventually(lambda: server.admitted > before + 3)
        assert not first.done()
        await held[0].aclose()
        assert await first == v1.Task()


async def test_a_stream_that_is_not_read_holds_little_and_is_ended(server, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_STALL_SECONDS", 0.5)
    chunks = await server.begin("downloads", "alice")
    for _ in range(100):
        await anext(chunks)
    await server.let_go.wait()
    assert server.sent <= 101 + 3
    with pytest.raises(errors.Unavailable, match="not being read"):
        _ = [chunk async for chunk in chunks]
