import asyncio
import json

from datadownload import errors, v1
from datadownload_gateway import events
from tests.gateway.scripted import API

WATCH = f"{API}/tasks/t:watch"


async def test_each_message_is_an_event(http, backend):
    backend.script["WatchTask"] = [v1.Task(done_count=0), v1.Task(done_count=1)]
    reply = await http.get(WATCH)
    *blocks, end = reply.text.strip().split("\n\n")
    assert reply.headers["content-type"] == "text/event-stream"
    assert [json.loads(block.removeprefix("data:"))["doneCount"] for block in blocks] == [0, 1]
    assert end == ": end"


async def test_an_error_before_the_first_message_is_an_http_error(http, backend):
    backend.script["WatchTask"] = [errors.NotFound("no such task")]
    reply = await http.get(WATCH)
    assert reply.status_code == reply.json()["error"]["code"] == 404


async def test_a_later_error_is_an_event(http, backend):
    backend.script["WatchTask"] = [v1.Task(), errors.NotFound("deleted")]
    event, data = (await http.get(WATCH)).text.strip().split("\n")[-2:]
    assert event == "event: error"
    assert json.loads(data.removeprefix("data:"))["error"]["status"] == "NOT_FOUND"


async def test_a_quiet_stream_is_kept_alive_and_then_goes_on(http, backend, monkeypatch):
    monkeypatch.setattr(events, "KEEP_ALIVE_SECONDS", 0.01)
    resume = asyncio.Event()
    backend.script["WatchTask"] = [v1.Task(), resume, v1.Task()]
    seen = 0
    async with http.stream("GET", WATCH) as reply:
        async for line in reply.aiter_lines():
            seen += line.startswith("data:")
            if line == ": keep-alive":
                resume.set()
    assert seen == 2


async def test_leaving_cancels_the_watch(http, backend):
    backend.script["WatchTask"] = [v1.Task(), asyncio.Event()]
    async with http.stream("GET", WATCH) as reply:
        assert reply.status_code == 200
    await backend.last.ended.wait()
