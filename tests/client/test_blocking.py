"""The blocking client's thread, against a scripted server."""

import asyncio
import gc
import inspect
import signal
import sys
import threading

import pytest

from datadownload import AsyncClient, Client, v1
from tests.client.commands import Commands
from tests.client.samples import script_download

RUNNING = v1.Task(id="t1", state=v1.TASK_STATE_RUNNING)
PYTHON = (sys.executable, "-W", "error", "-c")


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def loop_threads():
    return {thread for thread in threading.enumerate() if thread.name == "datadownload"}


def test_both_clients_have_the_same_calls_and_signatures():
    asynchronous = AsyncClient("127.0.0.1:1")
    assert inspect.signature(Client) == inspect.signature(AsyncClient)
    with Client("127.0.0.1:1") as blocking:
        assert public(blocking) == public(asynchronous)
        for group in public(blocking) & vars(blocking).keys() - {"url"}:
            ours, theirs = getattr(blocking, group), getattr(asynchronous, group)
            assert public(ours) == public(theirs)
            for name in public(ours):
                signature = inspect.signature(getattr(theirs, name))
                assert inspect.signature(getattr(ours, name)) == signature


async def test_it_works_inside_a_running_loop(backend, scripted_url):
    backend.script["GetTask"] = [RUNNING]

    async def cell():
        with Client(scripted_url) as client:
            return client.tasks.get("t1")

    assert await asyncio.to_thread(asyncio.run, cell()) == RUNNING


async def test_a_progress_callback_may_use_the_client(backend, scripted_url, tmp_path):
    script_download(backend)
    seen = []
    with Client(scripted_url) as client:
        await asyncio.to_thread(
            client.download_task,
            "t1",
            output=tmp_path / "out.zip",
            on_progress=lambda _: seen.append(client.tasks.get("t1").id),
        )
    assert set(seen) == {"t1"}


async def test_a_long_list_arrives_whole_and_in_order(backend, scripted_url):
    items = [v1.Item(key=str(number)) for number in range(1000)]
    backend.script["ListItems"] = [v1.ListItemsResponse(items=items)]
    with Client(scripted_url) as client:
        assert await asyncio.to_thread(list, client.tasks.items("t1")) == items


async def test_leaving_a_watch_ends_its_stream(backend, scripted_url):
    backend.script["WatchTask"] = [RUNNING, asyncio.Event()]
    with Client(scripted_url) as client:
        assert await asyncio.to_thread(lambda: next(client.tasks.watch("t1"))) == RUNNING
        await backend.last.ended.wait()


async def test_closing_ends_a_call_on_another_thread(backend, scripted_url):
    backend.script["WatchTask"] = [RUNNING, asyncio.Event()]
    client = Client(scripted_url)
    waiting = asyncio.create_task(asyncio.to_thread(client.tasks.wait, "t1"))
    await backend.called()
    await asyncio.to_thread(client.close)
    with pytest.raises(RuntimeError, match="closed"):
        await waiting
    with pytest.raises(RuntimeError, match="closed"):
        client.tasks.get("t1")


async def test_the_thread_lives_as_long_as_any_part_of_the_client(backend, scripted_url):
    before = loop_threads()
    tasks = Client(scripted_url).tasks
    gc.collect()
    await asyncio.to_thread(tasks.get, "t1")
    (thread,) = loop_threads() - before
    del tasks
    gc.collect()
    await asyncio.to_thread(thread.join)


async def test_a_program_that_never_closes_its_clients_exits_in_silence(backend, scripted_url):
    backend.script["WatchTask"] = [RUNNING, asyncio.Event()]
    code = """if True:
        from datadownload import Client
        clients = [Client(), Client()]
        for client in clients * 20:
            client.tasks.get("t1")
        changes = client.tasks.watch("t1")
        print(next(changes).id)
    """
    async with Commands(scripted_url, "token").process(code, program=PYTHON) as process:
        assert await process.communicate() == (b"t1\n", b"")
    assert process.returncode == 0


async def test_after_ctrl_c_the_call_has_ended_and_the_client_still_works(backend, scripted_url):
    backend.script["WatchTask"] = [RUNNING, asyncio.Event()]
    backend.script["GetTask"] = [RUNNING]
    code = """if True:
        from datadownload import Client
        with Client() as client:
            try:
                client.tasks.wait("t1", on_progress=lambda _: print("waiting", flush=True))
            except KeyboardInterrupt:
                print(client.tasks.get(input()).id)
    """
    commands = Commands(scripted_url, "token")
    async with commands.process(code, program=PYTHON, stdin=asyncio.subprocess.PIPE) as process:
        await process.stdout.readline()
        process.send_signal(signal.SIGINT)
        await backend.last.ended.wait()
        assert await process.communicate(b"t1\n") == (b"t1\n", b"")
