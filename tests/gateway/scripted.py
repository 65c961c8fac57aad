"""A gRPC server whose replies each test scripts, and the means to run a gateway before it."""

import asyncio
import hashlib
import inspect
import socket
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

import grpc
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2_grpc

from datadownload import errors, v1
from datadownload.grpc_transport import abort
from datadownload.transport import MAX_MESSAGE_BYTES
from datadownload.v1.stubs import SERVICES
from datadownload_gateway.server import serve

API = "/api/dataDownload"
TOKEN = "good-token"

_HANDLERS = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
}


@dataclass(frozen=True)
class Call:
    method: str
    request: Message
    metadata: dict
    context: grpc.aio.ServicerContext
    time_left: float | None
    ended: asyncio.Event


class Backend:
    """`script` maps an RPC's name to a function of the request, or to a list of steps.

    A step is a message to send, an error to end with, or an event to wait for. An RPC without a
    script gives an empty reply.
    """

    def __init__(self):
        self.script = {}
        self.calls = []
        self.health = health.aio.HealthServicer()
        self.server = grpc.aio.server(
            options=[("grpc.max_receive_message_length", MAX_MESSAGE_BYTES)]
        )
        health_pb2_grpc.add_HealthServicer_to_server(self.health, self.server)
        for service in SERVICES:
            handlers = {
                method.name: _HANDLERS[method.client_streaming, method.server_streaming](
                    partial(self._answer, method),
                    GetMessageClass(method.input_type).FromString,
                    lambda reply: reply.SerializeToString(),
                )
                for method in service.methods
            }
            generic = grpc.method_handlers_generic_handler(service.full_name, handlers)
            self.server.add_generic_rpc_handlers([generic])
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"

    @property
    def last(self):
        return self.calls[-1]

    async def called(self):
        while not self.calls:
            await asyncio.sleep(0.005)
        return self.last

    async def _answer(self, method, request, context):
        metadata = dict(context.invocation_metadata())
        time_left = context.time_remaining()
        call = Call(method.name, request, metadata, context, time_left, asyncio.Event())
        self.calls.append(call)
        reply = GetMessageClass(method.output_type)()
        try:
            steps = self.script.get(method.name, [])
            steps = steps(request) if callable(steps) else steps
            for step in await steps if inspect.isawaitable(steps) else steps:
                if isinstance(step, errors.ApiError):
                    await abort(context, step)
                elif isinstance(step, asyncio.Event):
                    await step.wait()
                elif method.server_streaming:
                    await context.write(step)
                else:
                    reply = step
        finally:
            call.ended.set()
        return None if method.server_streaming else reply


def stored_file(data, **fields):
    """A script that serves `data` as ReadOptions says."""
    sha256 = hashlib.sha256(data).hexdigest()

    def steps(request):
        read, part = request.read, data
        info = v1.FileInfo(size=len(data), sha256=sha256, **fields)
        if read.HasField("range") and read.if_sha256 in ("", sha256):
            offset = read.range.offset
            start = max(len(data) + offset, 0) if offset < 0 else offset
            if start >= len(data):
                return [errors.OutOfRange("past the end", metadata={"size": str(len(data))})]
            part = data[start:][: read.range.length or None]
            info.range.offset, info.range.length = start, len(part)
        part = b"" if read.info_only else part
        rest = (v1.FileChunk(data=part[at : at + 2**20]) for at in range(4, len(part), 2**20))
        return [v1.FileChunk(info=info, data=part[:4]), *rest]

    return steps


@dataclass(frozen=True)
class Gateway:
    listen: str
    grpc_listen: str
    stop: asyncio.Event
    task: asyncio.Task

    @property
    def url(self):
        return f"http://{self.listen}"

    async def connect(self):
        return await asyncio.open_connection(*self.listen.split(":"))


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


@asynccontextmanager
async def running_gateway(channel, drain_timeout=5.0):
    listen, grpc_listen, stop = free_address(), free_address(), asyncio.Event()
    task = asyncio.create_task(
        serve(
            listen=listen,
            grpc_listen=grpc_listen,
            channels={service.full_name: channel for service in SERVICES},
            stop=stop,
            drain_timeout=drain_timeout,
        )
    )
    # Both addresses are bound before `serve` first waits.
    await asyncio.sleep(0)
    try:
        yield Gateway(listen, grpc_listen, stop, task)
    finally:
        stop.set()
        if not task.cancelled():
            await task
