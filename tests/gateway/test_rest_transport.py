import asyncio
from contextlib import aclosing, asynccontextmanager

import pytest

from datadownload import errors, rest_transport, v1
from datadownload.grpc_transport import GrpcTransport
from datadownload.rest_transport import RestTransport
from datadownload.v1.stubs import DocumentService, PackageService, TaskService
from tests.gateway.scripted import API, TOKEN, free_address, stored_file

GET = v1.GetTaskRequest(id="t")
WATCH = v1.WatchTaskRequest(id="t")
OPEN = v1.OpenPackageRequest(id="p")


@pytest.fixture(scope="module")
async def rest(gateway):
    transport = RestTransport(gateway.url, TOKEN)
    yield transport
    await transport.close()


@pytest.fixture
def direct(backend_channel):
    return GrpcTransport(backend_channel, lambda: ())


@asynccontextmanager
async def connected(url, token=TOKEN):
    transport = RestTransport(url, token)
    try:
        yield transport
    finally:
        await transport.close()


@asynccontextmanager
async def canned(status, body=b"", *headers):
    """Stand in for a proxy. Gives its URL and the request lines that it gets."""
    lines = []

    async def answer(reader, writer):
        lines.append((await reader.readuntil(b"\r\n\r\n")).split(b"\r\n")[0].decode())
        if status:
            writer.write("\r\n".join([f"HTTP/1.1 {status} X", *headers, "", ""]).encode() + body)
        else:
            await reader.read()
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", lines


async def outcome(work):
    """A call's reply, or a stream's messages, followed by what it raised."""
    results = []
    try:
        if hasattr(work, "__aiter__"):
            async for message in work:
                results.append(message)
        else:
            results.append(await work)
    except errors.ApiError as error:
        results.append((type(error), error.message, error.reason, error.metadata))
    return results


@pytest.mark.parametrize("task_id", ["..", "a/b:cancel?c#d%2F", "三", ""])
async def test_a_call_arrives_and_returns_unchanged(rest, backend, task_id):
    task = v1.Task(id=task_id, time_left={"nanos": 5}, selections=[{"dev_types": [1]}], waiting={})
    backend.script["UpdateTask"] = [task]
    request = v1.UpdateTaskRequest(id=task_id, description="")
    assert await TaskService(rest).update_task(request) == task
    assert backend.last.request == request
    assert backend.last.metadata["authorization"] == f"Bearer {TOKEN}"


async def test_a_batch_of_a_thousand_ids_fits_in_a_query(rest, backend):
    request = v1.BatchGetTasksRequest(ids=[f"{number:036}" for number in range(1000)])
    await TaskService(rest).batch_get_tasks(request)
    assert backend.last.request == request


@pytest.mark.parametrize("kind", [errors.ApiError, *errors.ApiError.__subclasses__()])
async def test_errors_are_those_of_grpc(rest, direct, backend, kind):
    error = kind("no 三月\nhere", reason="WHY", metadata={"field": "é"})
    backend.script = {"GetTask": [error], "WatchTask": [v1.Task(), error], "OpenPackage": [error]}
    head = v1.OpenPackageRequest(id="p", read={"info_only": True})
    for start in (
        lambda transport: TaskService(transport).get_task(GET),
        lambda transport: TaskService(transport).watch_task(WATCH),
        lambda transport: PackageService(transport).open_package(OPEN),
        lambda transport: PackageService(transport).open_package(head),
    ):
        over_rest = await outcome(start(rest))
        assert over_rest == await outcome(start(direct))
        assert over_rest[-1][0] is kind


async def test_a_watch_survives_any_line_separator(rest, backend):
    tasks = [v1.Task(description="a\u2028b\x85c\n\nd\r"), v1.Task(description="x" * 200_000)]
    backend.script["WatchTask"] = tasks
    assert await outcome(TaskService(rest).watch_task(WATCH)) == tasks


async def test_closing_a_stream_cancels_the_call(rest, backend):
    backend.script["WatchTask"] = [v1.Task(), asyncio.Event()]
    async with aclosing(TaskService(rest).watch_task(WATCH)) as tasks:
        await anext(tasks)
    await backend.last.ended.wait()


@pytest.mark.parametrize(
    "read",
    [
        {},
        {"info_only": True},
        {"range": {}},
        {"range": {"offset": 2, "length": 5}},
        {"range": {"offset": 2}, "info_only": True},
        {"range": {"offset": -3}},
        {"range": {"offset": -5, "length": 2}},
        {"range": {"offset": 2}, "if_sha256": "older"},
        {"range": {"offset": 2}, "if_sha256": 'not "a" 标签\n'},
        {"if_sha256": "older"},
    ],
    ids=str,
)
async def test_read_options_and_file_info_survive_the_trip(rest, direct, backend, read):
    backend.script["Open"] = stored_file(
        b"0123456789",
        name='三月/"A"\n.csv',
        media_type="text/csv",
        crc32=2**32 - 1,
        row_count=0,
        final=True,
        empty=True,
        fetch_time={"seconds": 1, "nanos": 7},
    )
    request = v1.OpenRequest(document_id="d", format="csv", read=read)
    expected = await outcome(DocumentService(direct).open(request))
    chunks = await outcome(DocumentService(rest).open(request))
    assert backend.last.request == request
    assert chunks[0].info == expected[0].info
    assert b"".join(c.data for c in chunks) == b"".join(c.data for c in expected)


async def test_a_download_that_breaks_is_unavailable(rest, backend):
    first = v1.FileChunk(info={"size": 10}, data=b"01234")
    backend.script["OpenPackage"] = [first, errors.Internal("oops")]
    assert (await outcome(PackageService(rest).open_package(OPEN)))[-1][0] is errors.Unavailable


async def test_an_rpc_without_a_route_is_unimplemented(rest):
    documents = DocumentService(rest)
    for work in (
        documents.plan(v1.PlanRequest()),
        documents.batch_open(v1.BatchOpenRequest()),
        documents.put(None),
    ):
        assert (await outcome(work))[0][0] is errors.Unimplemented


async def test_a_path_prefix_is_kept_and_unknown_fields_are_ignored():
    body = b'{"id": "t", "novel": [1], "state": "TASK_STATE_NOVEL"}'
    async with canned(200, body) as (url, lines), connected(f"{url}/tools/dd") as transport:
        assert await TaskService(transport).get_task(GET) == v1.Task(id="t")
    assert lines == [f"GET /tools/dd{API}/tasks/t HTTP/1.1"]


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (502, b"<html>", errors.Unavailable),
        (504, b"", errors.DeadlineExceeded),
        (401, b'{"error": "no"}', errors.Unauthenticated),
        (413, b"[]", errors.ResourceExhausted),
        (200, b"<html>Sign in</html>", errors.Unavailable),
        (200, b'{"id": "t', errors.Unavailable),
    ],
)
async def test_a_reply_from_a_proxy_maps_by_its_status(status, body, kind):
    async with canned(status, body) as (url, _), connected(url) as transport:
        with pytest.raises(kind):
            await TaskService(transport).get_task(GET)


async def test_streams_that_a_proxy_ends_early_are_unavailable():
    info = 'datadownload-file: {"size": "99"}'
    async with canned(200, b"data: {}\n\n", info) as (url, _), connected(url) as transport:
        for stream in (
            TaskService(transport).watch_task(WATCH),
            PackageService(transport).open_package(OPEN),
        ):
            *messages, error = await outcome(stream)
            assert messages
            assert error[0] is errors.Unavailable


async def test_a_closed_port_is_unavailable():
    async with connected(f"http://{free_address()}") as transport:
        with pytest.raises(errors.Unavailable):
            await TaskService(transport).get_task(GET)


async def test_a_silent_server_exceeds_the_deadline(monkeypatch):
    monkeypatch.setattr(rest_transport, "CALL_DEADLINE", 0.1)
    async with canned(None) as (url, _), connected(url) as transport:
        with pytest.raises(errors.DeadlineExceeded):
            await TaskService(transport).get_task(GET)


async def test_only_other_hosts_go_through_the_proxy(gateway, backend, monkeypatch):
    async with canned(200, b"{}") as (proxy, lines):
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        for url in (gateway.url, "http://gateway.invalid"):
            async with connected(url) as transport:
                await TaskService(transport).get_task(GET)
    assert lines == [f"GET http://gateway.invalid{API}/tasks/t HTTP/1.1"]


async def test_a_malformed_token_is_refused_without_being_quoted(gateway):
    async with connected(gateway.url, "s3cret\n") as transport:
        with pytest.raises(errors.Unauthenticated) as raised:
            await TaskService(transport).get_task(GET)
    assert "s3cret" not in str(raised.value)
