from contextlib import asynccontextmanager

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from datadownload import v1
from datadownload.errors import NotFound
from datadownload.grpc_transport import GrpcTransport
from datadownload.v1 import stubs
from tests.operations.outside import ORDER
from tests.support.stack import free_address

TRACE, SPAN = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


class Collector(trace_service_pb2_grpc.TraceServiceServicer):
    """A stack has sent all its spans once it has stopped."""

    def __init__(self):
        self.address = free_address()
        self.spans, self.services = {}, set()

    async def Export(self, request, context):
        for group in request.resource_spans:
            self.services.add(attributes(group.resource)["service.name"])
            self.spans |= {s.span_id: s for scope in group.scope_spans for s in scope.spans}
        return trace_service_pb2.ExportTraceServiceResponse()

    def named(self, name):
        return [span for span in self.spans.values() if span.name == name]

    def lineages(self, name):
        """For the spans of this name, the names from the root down."""
        return {self._lineage(span) for span in self.named(name)}

    def _lineage(self, span):
        parent = self.spans.get(span.parent_span_id)
        return (*(self._lineage(parent) if parent else ()), span.name)


def attributes(owner):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in owner.attributes}


@pytest.fixture
def traced(new_stack):
    @asynccontextmanager
    async def run(**tracing):
        server, collector = grpc.aio.server(), Collector()
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(collector, server)
        server.add_insecure_port(collector.address)
        await server.start()
        try:
            async with new_stack(
                tracing={"url": f"http://{collector.address}", **tracing}
            ) as stack:
                yield stack, collector
        finally:
            await server.stop(None)

    return run


async def test_a_trace_follows_a_request_through_queues_and_calls(traced, site, tmp_path):
    async with traced() as (stack, collector):
        # Two days might share a call, which would start a trace of its own.
        one_day = ORDER | {"end_date": ORDER["start_date"]}
        await stack.admin.download([site.serial], output=tmp_path / "a.zip", **one_day)
        recorded = (await stack.mongo("Task").find_one())["request_id"]

    fetch = ("TaskService/CreateTask", "process fetches")
    assert collector.lineages("DocumentService/BatchPut") == {
        (*fetch, "FileRequestService/BatchCommit", "DocumentService/BatchPut")
    }
    assert collector.lineages("GET") == {
        ("TaskService/CreateTask", "process plans", "GET"),
        (*fetch, "GET"),
    }
    assert ("PackageService/CreatePackage", "process packages") in {
        lineage[:2] for lineage in collector.lineages("render")
    }
    (root,) = collector.named("TaskService/CreateTask")
    assert {span.trace_id for span in collector.named("GET")} == {root.trace_id}
    assert attributes(root)["request.id"] == recorded.split()[0]
    assert attributes(collector.named("DocumentService/BatchPut")[0]) == attributes(root)
    assert attributes(collector.named("GET")[0])["http.response.status_code"] == 200
    assert collector.services == {"datadownload-all"}
    assert not any(stack.admin_token in str(span) for span in collector.spans.values())


async def test_renders_that_share_a_batch_stay_in_their_packages_trace(traced, site, tmp_path):
    async with traced() as (stack, collector):
        await stack.admin.download([site.serial], output=tmp_path / "a.zip", **ORDER)

    assert {lineage[:2] for lineage in collector.lineages("render")} == {
        ("PackageService/CreatePackage", "process packages")
    }


async def test_a_callers_trace_is_joined_whatever_the_ratio_and_has_no_error_text(traced):
    async with traced(sample_ratio=0) as (stack, collector):
        for parent in (f"00-{TRACE}-{SPAN}-01", f"00-{TRACE}-{SPAN}-00", "nonsense"):
            headers = [("authorization", f"Bearer {stack.admin_token}"), ("traceparent", parent)]
            transport = GrpcTransport(stack.process.channels["task"], headers.copy)
            with pytest.raises(NotFound):
                await stubs.TaskService(transport).get_task(v1.GetTaskRequest(id="private"))

    (span,) = collector.named("TaskService/GetTask")
    assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, SPAN)
    assert span.status == Status(code=Status.STATUS_CODE_ERROR, message="NotFound")
    assert "private" not in str(span)
    assert {span.trace_id.hex() for span in collector.spans.values()} == {TRACE}


async def test_a_rest_callers_trace_is_joined(traced):
    async with traced(sample_ratio=0) as (stack, collector):
        for parent in (f"00-{TRACE}-{SPAN}-01", "nonsense"):
            reply = await stack.http(stack.admin_token).get(
                "/api/dataDownload/tasks", headers={"traceparent": parent}
            )
            assert reply.status_code == 200

    (span,) = collector.named("TaskService/ListTasks")
    assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, SPAN)
