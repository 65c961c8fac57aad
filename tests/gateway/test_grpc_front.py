import asyncio
from contextlib import aclosing

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest
from grpc_reflection.v1alpha.reflection_pb2_grpc import ServerReflectionStub

from datadownload import errors, v1
from datadownload.grpc_transport import GrpcTransport, open_channel
from datadownload.v1.document_service_pb2_grpc import DocumentServiceStub
from datadownload.v1.stubs import SERVICES, DocumentService, TaskService
from datadownload.v1.task_service_pb2_grpc import TaskServiceStub

TASKS = TaskService.DESCRIPTOR.full_name


@pytest.fixture
async def channel(gateway, backend):
    async with open_channel(gateway.grpc_listen) as channel:
        yield channel


@pytest.fixture
def front(channel):
    return GrpcTransport(channel, lambda: [("authorization", "Bearer t")])


async def parts(count):
    for _ in range(count):
        yield v1.PutRequest(part={"chunk": bytes(50_000)})


async def test_metadata_and_the_deadline_pass_through(channel, backend):
    async def answer(request):
        await backend.last.context.send_initial_metadata((("first", "1"),))
        backend.last.context.set_trailing_metadata((("last-bin", b"\xff"),))
        return []

    backend.script["ListTasks"] = answer
    sent = (("authorization", "Bearer t"),)
    call = TaskServiceStub(channel).ListTasks(v1.ListTasksRequest(), timeout=1000, metadata=sent)
    assert await call == v1.ListTasksResponse()
    assert backend.last.metadata["authorization"] == "Bearer t"
    assert backend.last.time_left == pytest.approx(1000, rel=0.5)
    assert (await call.initial_metadata())["first"] == "1"
    assert (await call.trailing_metadata())["last-bin"] == b"\xff"


async def test_large_messages_pass_through(front, backend):
    backend.script["CreateTask"] = lambda request: [v1.Task(description=request.description)]
    task = await TaskService(front).create_task(v1.CreateTaskRequest(description="x" * 5 * 2**20))
    assert len(task.description) == 5 * 2**20


async def test_a_stream_keeps_its_messages_and_its_error_details(front, backend):
    backend.script["WatchTask"] = [v1.Task(), errors.Aborted("é", reason="R", metadata={"a": "b"})]
    tasks = TaskService(front).watch_task(v1.WatchTaskRequest())
    assert await anext(tasks) == v1.Task()
    with pytest.raises(errors.Aborted, match="é") as raised:
        await anext(tasks)
    assert (raised.value.reason, raised.value.metadata) == ("R", {"a": "b"})


async def test_an_upload_passes_through(front, backend):
    async def count(requests):
        return [v1.Document(size=sum([len(r.part.chunk) async for r in requests]))]

    backend.script["Put"] = count
    assert (await DocumentService(front).put(parts(20))).size == 1_000_000


async def test_an_upload_that_is_refused_midway_keeps_its_status(channel, backend):
    async def write(call):
        async for part in parts(200):
            await call.write(part)

    backend.script["Put"] = [errors.PermissionDenied("no")]
    # Repeated because the refusal races with a write. The client must avoid the same race.
    for _ in range(30):
        call = DocumentServiceStub(channel).Put()
        writer = asyncio.create_task(write(call))
        call.add_done_callback(lambda _, writer=writer: writer.cancel())
        with pytest.raises(grpc.aio.AioRpcError) as raised:
            await call
        await asyncio.gather(writer, return_exceptions=True)
        assert raised.value.code() is grpc.StatusCode.PERMISSION_DENIED


async def test_cancelling_reaches_the_service(front, backend):
    backend.script["WatchTask"] = [v1.Task(), asyncio.Event()]
    async with aclosing(TaskService(front).watch_task(v1.WatchTaskRequest())) as tasks:
        await anext(tasks)
    await backend.last.ended.wait()


async def test_reflection_lists_and_describes_every_service(channel):
    names = [service.full_name for service in SERVICES]
    requests = [ServerReflectionRequest(file_containing_symbol=name) for name in names]
    call = ServerReflectionStub(channel).ServerReflectionInfo(
        [ServerReflectionRequest(list_services=""), *requests]
    )
    listing, *files = [reply async for reply in call]
    assert {service.name for service in listing.list_services_response.service} >= set(names)
    assert all(reply.HasField("file_descriptor_response") for reply in files)


async def test_health_is_each_services_own(channel, backend):
    await backend.health.set(TASKS, "NOT_SERVING")
    health = HealthStub(channel)
    serving = [
        (await health.Check(HealthCheckRequest(service=name))).status == HealthCheckResponse.SERVING
        for name in (DocumentService.DESCRIPTOR.full_name, TASKS, "")
    ]
    assert serving == [True, False, False]
    with pytest.raises(grpc.aio.AioRpcError) as raised:
        await health.Check(HealthCheckRequest(service="nothing"))
    assert raised.value.code() is grpc.StatusCode.NOT_FOUND


async def test_health_can_be_watched(channel, backend):
    watch = HealthStub(channel).Watch(HealthCheckRequest(service=TASKS))
    assert (await watch.read()).status == HealthCheckResponse.SERVING
    await backend.health.set(TASKS, "NOT_SERVING")
    assert (await watch.read()).status == HealthCheckResponse.NOT_SERVING
