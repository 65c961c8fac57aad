"""The runtime's real server around a stand-in for a service, with no stores behind it."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

from datadownload import v1
from datadownload.v1 import stubs
from datadownload_services.runtime.clock import utc_now
from datadownload_services.runtime.process import Process
from datadownload_services.runtime.rpc.access import Caller
from datadownload_services.runtime.rpc.server import Service, serving
from datadownload_services.runtime.settings import GrpcSettings, Settings
from tests.support.stack import free_address


class Replica:
    """A TaskService that describes every task with its own address."""

    def __init__(self):
        self.address = free_address()
        self.asked, self.may_answer = asyncio.Event(), asyncio.Event()
        self.may_answer.set()
        self.exits = AsyncExitStack()

    async def admit(self, method, request, authorization):
        return Caller()

    async def get_task(self, request, caller):
        self.asked.set()
        await self.may_answer.wait()
        return v1.Task(description=self.address)

    async def watch_task(self, request, caller):
        yield v1.Task(description=self.address)
        await asyncio.Event().wait()

    def __getattr__(self, other_rpc):
        return None


@asynccontextmanager
async def running_replica(**grpc):
    """Its drain has no practical limit, so a call that does not end by itself hangs the test."""
    replica = Replica()
    service = Service(stubs.TaskService.DESCRIPTOR, replica, replica, [])
    async with replica.exits as exits:
        settings = GrpcSettings(listen=replica.address, **grpc)
        await exits.enter_async_context(serving([service], settings, drain_timeout=3600))
        yield replica


@asynccontextmanager
async def calling(target, **grpc):
    """TaskService, as another role reaches it."""
    settings = Settings(secret="s" * 32, grpc={"listen": target, **grpc})
    async with AsyncExitStack() as exits:
        yield Process(settings, utc_now, exits).peers("package").tasks


async def who_answers(tasks):
    return (await tasks.get_task(v1.GetTaskRequest())).description
