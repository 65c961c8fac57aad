import asyncio
import gc
import itertools
import json
import socket
import struct
import weakref
from contextlib import AsyncExitStack, aclosing

import grpc
import httpx
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from datadownload import AsyncClient, errors, v1
from datadownload.grpc_transport import GrpcTransport, open_channel
from datadownload.transport import MAX_MESSAGE_BYTES
from datadownload.v1.stubs import AccountService, PackageService, TaskService
from datadownload_gateway import connections, limits, recent_refusals
from tests.gateway.scripted import API, TOKEN, running_gateway
from tests.support.waiting import eventually

GET = b"GET /healthz HTTP/1.1\r\nHost: x\r\n"


@pytest.fixture
async def send(backend, backend_channel):
    """Opens a connection to a gateway of the test's own, and writes to it."""
    async with running_gateway(backend_channel, 0) as gateway, AsyncExitStack() as exits:

        async def send(data):
            reader, writer = await gateway.connect()
            exits.callback(writer.close)
            writer.write(data)
            return reader, writer

        send.gateway = gateway
        yield send


@pytest.fixture
def users(backend):
    """Each token is a user of its own."""
    backend.script["GetUser"] = lambda _: [v1.User(id=backend.last.metadata["authorization"])]


def post(length, token=TOKEN, path=f"{API}/tasks"):
    return (
        f"POST {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n"
        f"Content-Length: {length}\r\nExpect: 100-continue\r\nDataDownload-CSRF: 1\r\n\r\n"
    ).encode()


async def status(connection):
    return int((await connection[0].readuntil(b"\r\n\r\n")).split()[1])


async def is_closed(connection):
    try:
        return await connection[0].read() == b""
    except ConnectionError:
        return True


@pytest.mark.parametrize(
    "head",
    [GET + b"X: " + b"a" * 2**22, b"GET /" + b"a" * 2**22, GET + b"X: a\r\n" * 200 + b"\r\n"],
    ids=["header", "url", "count"],
)
async def test_a_large_head_is_refused_before_it_ends(send, head):
    connection = await send(head)
    assert await status(connection) == 431
    assert "81,920 bytes" in json.loads(await connection[0].read())["error"]["message"]


async def test_each_request_of_a_connection_may_have_the_largest_head(send):
    head = (GET + b"X: ").ljust(limits.MAX_HEAD_BYTES - 4, b"a") + b"\r\n\r\n"
    connection = await send(b"")
    for _ in range(3):
        connection[1].write(head)
        assert await status(connection) == 200


async def test_endless_trailers_and_pipelines_are_cut(send, backend):
    backend.script["GetTask"] = [asyncio.Event()]
    chunked = f"POST {API}/tasks HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nX: ".encode()
    assert await is_closed(await send(chunked + b"a" * 2**20))
    assert await is_closed(await send(f"GET {API}/tasks/t HTTP/1.1\r\n\r\n".encode() * 100))


async def test_what_is_not_http_gets_an_error_object(send):
    connection = await send(b"hello\r\n\r\n")
    assert await status(connection) == 400
    assert json.loads(await connection[0].read())["error"]["status"] == "INVALID_ARGUMENT"


@pytest.mark.parametrize(
    ("limit", "begun"),
    [
        ("HEAD_SECONDS", GET),
        ("BODY_SILENCE_SECONDS", post(10)),
        ("BODY_SECONDS", post(10)),
        ("BODY_SILENCE_SECONDS", post(10, path="/mcp")),
        ("BODY_SILENCE_SECONDS", post(10, path="/api/session")),
    ],
)
async def test_a_request_that_stops_arriving_is_ended(send, monkeypatch, limit, begun):
    monkeypatch.setattr(limits, limit, 0.05)
    reader, _ = await send(begun)
    assert b"HTTP/1.1 408" in await reader.read()


async def test_a_silent_connection_is_closed_but_not_one_that_awaits_its_reply(
    send, backend, monkeypatch
):
    monkeypatch.setattr(limits, "IDLE_SECONDS", 0.2)
    backend.script["GetTask"] = [answer := asyncio.Event()]
    waiting = await send(f"GET {API}/tasks/t HTTP/1.1\r\n\r\n".encode())
    assert await is_closed(await send(b""))
    answer.set()
    assert await status(waiting) == 200


async def test_silent_connections_make_room_for_others(send, backend, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WAITING_CONNECTIONS", 3)
    backend.script["GetTask"] = [answer := asyncio.Event()]
    served = await send(f"GET {API}/tasks/t HTTP/1.1\r\n\r\n".encode())
    await backend.called()
    silent = [await send(b"") for _ in range(4)]
    assert await is_closed(silent[0])
    answer.set()
    assert [await status(served), await status(await send(GET + b"\r\n"))] == [200, 200]


@pytest.mark.parametrize(
    ("token", "verdict", "expected"),
    [
        ("", [], 401),
        ("bad", [errors.Unauthenticated("no")], 401),
        (TOKEN, [errors.Unavailable("away")], 503),
        (TOKEN, [errors.PermissionDenied("an agent")], 100),
        (TOKEN, [], 100),
    ],
)
async def test_a_large_body_is_asked_for_only_with_a_good_token(
    send, backend, token, verdict, expected
):
    backend.script["GetUser"] = verdict
    assert await status(await send(post(limits.SMALL_BODY_BYTES + 1, token))) == expected


async def test_a_body_of_unstated_length_needs_a_token_too(anonymous):
    async def pieces():
        yield b"{}" + b" " * 2**20

    assert (await anonymous.post(f"{API}/tasks", content=pieces())).status_code == 401


@pytest.mark.parametrize("path", [f"{API}/users:signIn", "/api/session"])
async def test_a_sign_in_is_small(send, path):
    assert await status(await send(post(limits.SMALL_BODY_BYTES + 1, path=path))) == 413


async def test_bodies_are_limited_for_each_user_and_for_all(send, users):
    held = await send(post(MAX_MESSAGE_BYTES, "a"))
    assert await status(held) == 100
    tries = [(2**20, "a"), (10, "a"), *((MAX_MESSAGE_BYTES, user) for user in "bcd")]
    assert [await status(await send(post(*each))) for each in tries] == [429, 100, 100, 100, 429]
    held[1].close()

    async def has_room():
        return await status(await send(post(2**20, "a"))) == 100

    await eventually(has_room)


async def test_a_body_of_too_many_values_is_not_parsed(http):
    reply = await http.post(f"{API}/tasks", content=b"[" + b"{}," * 750_000 + b"{}]")
    assert reply.status_code == 413


@pytest.mark.parametrize("front", ["url", "grpc_listen"])
async def test_the_sdk_waits_for_room_for_a_large_task(send, backend, front):
    held = await send(post(MAX_MESSAGE_BYTES))
    assert await status(held) == 100
    backend.script["ListKinds"] = [v1.ListKindsResponse(kinds=[{"name": "k"}])]
    sites = [f"SERIAL-{number:013}" for number in range(100_000)]
    async with AsyncClient(getattr(send.gateway, front), TOKEN) as client:
        creating = asyncio.create_task(
            client.tasks.create(sites, kinds=["k"], start_date="2026-01-01", end_date="2026-01-01")
        )
        await eventually(lambda: len(backend.calls) > 3)
        assert backend.last.method == "GetUser"
        held[1].close()
        await creating
    assert len(backend.last.request.sites) == len(sites)


async def test_a_refused_stream_is_refused_again_without_a_call(send, backend, monkeypatch):
    monkeypatch.setattr(recent_refusals, "_STANDS_SECONDS", 3600)

    async def watch(token):
        request = f"GET {API}/tasks/t:watch HTTP/1.1\r\nAuthorization: Bearer {token}\r\n\r\n"
        return await status(await send(request.encode()))

    backend.script["WatchTask"] = [v1.Task(), end := asyncio.Event()]
    assert await watch("a") == 200
    backend.script["WatchTask"] = [errors.ResourceExhausted("no", reason="TOO_MANY_STREAMS")]
    assert [await watch("a"), await watch("a"), len(backend.calls)] == [429, 429, 2]
    backend.script["WatchTask"] = [v1.Task()]
    assert await watch("b") == 200
    end.set()
    await eventually(lambda: watch("a"), equals=200)


async def test_agents_calls_at_once_are_limited(send):
    calls = [await send(post(2**20, path="/mcp")) for _ in range(33)]
    assert sorted([await status(call) for call in calls]) == [100] * 32 + [429]


async def test_mcp_opens_no_stream_for_a_get(http):
    assert (await http.get("/mcp", headers={"accept": "text/event-stream"})).status_code == 405


@pytest.mark.parametrize("limit", ["STALL_SECONDS", "MAX_STALLED_CONNECTIONS"])
async def test_a_download_is_cut_once_it_is_not_read(http, backend, monkeypatch, limit):
    monkeypatch.setattr(connections, "_STALL_CHECK_SECONDS", 0.05)
    monkeypatch.setattr(limits, "CROWDED_STALL_SECONDS", 1)
    monkeypatch.setattr(limits, limit, 1 if limit == "STALL_SECONDS" else 0)
    backend.script["OpenPackage"] = itertools.chain(
        [v1.FileChunk(info={"size": 2**50})], itertools.repeat(v1.FileChunk(data=bytes(2**20)))
    )
    async with http.stream("GET", f"{API}/packages/p/file") as download:
        pieces = download.aiter_raw()
        for _ in range(75):
            await anext(pieces)
            await asyncio.sleep(0.02)
        assert not backend.last.ended.is_set()
        await backend.last.ended.wait()
        with pytest.raises(httpx.TransportError):
            _ = [piece async for piece in pieces]


@pytest.fixture
async def channel(gateway, backend):
    async with open_channel(gateway.grpc_listen) as channel:
        yield channel


def as_user(channel, token=TOKEN):
    return GrpcTransport(channel, lambda: [("authorization", f"Bearer {token}")])


async def test_the_front_passes_no_large_message_without_a_good_token(channel, backend):
    backend.script["GetUser"] = [errors.Unauthenticated("no")]
    with pytest.raises(errors.Unauthenticated):
        await TaskService(as_user(channel)).create_task(v1.CreateTaskRequest(sites=["x" * 2**20]))
    with pytest.raises(errors.Unauthenticated):
        await AccountService(GrpcTransport(channel, tuple)).sign_in(
            v1.SignInRequest(password="x" * 2**20)
        )
    assert [call.method for call in backend.calls] == ["GetUser"]


async def test_the_front_waits_for_few_slow_requests_and_not_for_long(channel, monkeypatch):
    monkeypatch.setattr(limits, "BODY_SILENCE_SECONDS", 1)
    calls = [channel.stream_unary("/grpc.health.v1.Health/Check")() for _ in range(5)]
    await asyncio.wait(
        [asyncio.create_task(c.code()) for c in calls], return_when="FIRST_COMPLETED"
    )
    await HealthStub(channel).Check(HealthCheckRequest())
    codes = [await call.code() for call in calls]
    assert codes.count(grpc.StatusCode.RESOURCE_EXHAUSTED) == 3
    assert codes.count(grpc.StatusCode.DEADLINE_EXCEEDED) == 2


async def test_the_front_counts_downloads_that_wait_in_it(channel, backend, users):
    backend.script["OpenPackage"] = [v1.FileChunk(), asyncio.Event()]
    async with AsyncExitStack() as exits:

        async def begin(token):
            chunks = PackageService(as_user(channel, token)).open_package(v1.OpenPackageRequest())
            await anext(await exits.enter_async_context(aclosing(chunks)))

        for _ in range(limits.MAX_DOWNLOADS):
            await begin("a")
        with pytest.raises(errors.ResourceExhausted, match="24 downloads"):
            await begin("a")
        await begin("b")


async def test_a_connection_that_its_client_resets_is_let_go_at_once(send, monkeypatch):
    ended, lose = [], connections.Connection.connection_lost

    def note_loss(connection, error):
        lose(connection, error)
        ended.append((weakref.ref(connection), type(error)))

    monkeypatch.setattr(connections.Connection, "connection_lost", note_loss)
    _, writer = connection = await send(GET + b"\r\n")
    assert await status(connection) == 200

    no_lingering = struct.pack("ii", 1, 0)
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_lingering)
    writer.transport.abort()

    [(kept, error)] = await eventually(lambda: ended)
    gc.collect()
    assert (kept(), error) == (None, ConnectionResetError)
