"""One user who takes all they can of the benchmark's own stack, from a process of their own."""

import asyncio
import os
import socket
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from typing import Self

import orjson
import uvloop

from benchmarks.work import Work
from datadownload.transport import MAX_MESSAGE_BYTES
from datadownload_gateway import limits

API = "/api/dataDownload"
VARIABLE = "FLOOD_TARGET"
MEBIBYTE = b"a" * 2**20

# After a refusal, so that the flooder's own sending leaves the stack some of the cores.
_PAUSE = 2.0

_HUGE = Work.new(2500, 600, prefix="FLOOD")

Pieces = Sequence[bytes]


@dataclass(frozen=True)
class Target:
    port: int
    token: str
    task_id: str
    package_id: str

    def dump(self) -> str:
        return orjson.dumps(astuple(self)).decode()

    @classmethod
    def load(cls, text: str) -> Self:
        return cls(*orjson.loads(text))

    def head(self, verb: str, path: str, length: int = 0, token: str = "") -> bytes:
        return (
            f"{verb} {API}{path} HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n"
            f"Authorization: Bearer {token or self.token}\r\n\r\n"
        ).encode()

    def large_header(self) -> Pieces:
        return [b"GET / HTTP/1.1\r\nX: ", *[MEBIBYTE] * 60]

    def unfinished_body(self, length: int = MAX_MESSAGE_BYTES, token: str = "") -> Pieces:
        return [self.head("POST", "/tasks", length, token), *[MEBIBYTE] * (length // 2**20 - 1)]

    def post(self, body: bytes) -> Pieces:
        return [self.head("POST", "/tasks", len(body)), body]

    def watch(self) -> Pieces:
        return [self.head("GET", f"/tasks/{self.task_id}:watch")]

    def download(self) -> Pieces:
        return [self.head("GET", f"/packages/{self.package_id}/file")]

    def huge_task(self) -> Pieces:
        """Of 3,000,000 items. All name the same sites, so they soon get past the lookups."""
        selections = [{"kind": "power-flow"}, {"kind": "mqtt-log", "subTypes": ["201"]}]
        days = {"startDate": _HUGE.days[0], "endDate": _HUGE.days[-1]}
        return self.post(orjson.dumps({"sites": _HUGE.sites, "selections": selections, **days}))


@dataclass(frozen=True)
class Reply:
    # 0 if the connection was closed without one.
    status: int
    seconds: float
    connection: socket.socket


async def ask(port: int, pieces: Pieces) -> Reply:
    """Send until a reply begins, and read only its start. The caller closes the connection."""
    loop, connection, began = asyncio.get_running_loop(), socket.socket(), time.perf_counter()
    connection.setblocking(False)

    async def send() -> None:
        with suppress(ConnectionError):
            for piece in pieces:
                await loop.sock_sendall(connection, piece)
                await asyncio.sleep(0)

    await loop.sock_connect(connection, ("127.0.0.1", port))
    sending, start = asyncio.create_task(send()), b""
    try:
        with suppress(ConnectionError):
            start = await loop.sock_recv(connection, 12)
    except asyncio.CancelledError:
        sending.add_done_callback(lambda _: connection.close())
        raise
    finally:
        sending.cancel()
        await asyncio.wait([sending])
    return Reply(int(start[9:] or 0), time.perf_counter() - began, connection)


async def _read_on(connection: socket.socket) -> None:
    with suppress(ConnectionError):
        while await asyncio.get_running_loop().sock_recv(connection, 2**16):
            pass


async def _stall(_: socket.socket) -> None:
    await asyncio.sleep(limits.STALL_SECONDS)


async def flood(target: Target) -> None:
    async def repeat(
        request: Callable[[], Pieces],
        accepted: Callable[[socket.socket], Awaitable[None]] | None,
        delay: float,
    ) -> None:
        await asyncio.sleep(delay)
        while True:
            reply = await ask(target.port, request())
            with reply.connection:
                if accepted and reply.status == 200:
                    await accepted(reply.connection)
            await asyncio.sleep(_PAUSE)

    slow_head = [b"GET / HTTP/1.1\r\nX: " + MEBIBYTE[: limits.MAX_HEAD_BYTES - 100]]
    floods = [
        (20, target.large_header, None),
        (400, lambda: slow_head, None),
        (20, lambda: target.unfinished_body(token="none"), None),
        (20, lambda: target.unfinished_body(MAX_MESSAGE_BYTES - 2**20), None),
        (300, target.watch, _read_on),
        (100, target.download, _stall),
        (5, target.huge_task, None),
    ]
    async with asyncio.TaskGroup() as group:
        for count, request, accepted in floods:
            for number in range(count):
                group.create_task(repeat(request, accepted, _PAUSE * number / count))


if __name__ == "__main__":
    uvloop.run(flood(Target.load(os.environ[VARIABLE])))
