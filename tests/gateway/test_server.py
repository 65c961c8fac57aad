import asyncio
import itertools
import signal

import httpx
import pytest

from datadownload import AsyncClient, Unavailable, v1
from datadownload.grpc_transport import open_channel
from datadownload_gateway.server import serve
from tests.gateway.scripted import API, free_address, running_gateway


async def test_readiness_names_the_services_that_are_not_serving(anonymous, backend):
    assert (await anonymous.get("/readyz")).status_code == 200
    await backend.health.set("datadownload.v1.TaskService", "NOT_SERVING")
    reply = await anonymous.get("/readyz")
    assert reply.status_code == 503
    assert reply.json()["error"]["message"] == "not serving: datadownload.v1.TaskService"


async def test_without_its_services_the_gateway_is_alive_but_unavailable(anonymous):
    async with open_channel(free_address()) as channel, running_gateway(channel) as gateway:
        paths = ("/healthz", "/readyz", f"{API}/tasks")
        statuses = [(await anonymous.get(gateway.url + path)).status_code for path in paths]
    assert statuses == [200, 503, 503]


@pytest.mark.parametrize("front", ["url", "grpc_listen"])
async def test_a_service_that_is_away_is_named_without_its_address(front):
    async with (
        open_channel(free_address()) as channel,
        running_gateway(channel) as gateway,
        AsyncClient(getattr(gateway, front), "token", retry_seconds=0) as client,
    ):
        for call in (client.tasks.get, client.tasks.wait):
            with pytest.raises(Unavailable) as raised:
                await call("id")
            assert raised.value.message == "TaskService cannot be reached; try again shortly"


@pytest.mark.parametrize("which", ["listen", "grpc_listen"])
async def test_an_address_in_use_is_named(gateway, which):
    taken = getattr(gateway, which)
    addresses = {"listen": free_address(), "grpc_listen": None, which: taken}
    with pytest.raises(OSError, match=f"cannot listen .*{taken}"):
        await serve(**addresses, channels={}, stop=asyncio.Event(), drain_timeout=1)


async def test_an_address_without_a_port_is_refused():
    with pytest.raises(OSError, match="HOST:PORT"):
        await serve(
            listen="127.0.0.1", grpc_listen=None, channels={}, stop=asyncio.Event(), drain_timeout=1
        )


async def test_signals_are_left_to_the_caller(anonymous, backend_channel):
    before = signal.getsignal(signal.SIGTERM)
    async with running_gateway(backend_channel) as gateway:
        await anonymous.get(f"{gateway.url}/healthz")
        assert signal.getsignal(signal.SIGTERM) == before


async def test_a_drain_ends_watches_and_lets_calls_finish(http, backend, backend_channel):
    finish = asyncio.Event()
    backend.script = {"GetTask": [finish], "WatchTask": [v1.Task(), asyncio.Event()]}
    async with running_gateway(backend_channel, drain_timeout=600) as gateway:
        call = asyncio.create_task(http.get(f"{gateway.url}{API}/tasks/t"))
        await backend.called()
        async with http.stream("GET", f"{gateway.url}{API}/tasks/t:watch") as watch:
            gateway.stop.set()
            assert b"UNAVAILABLE" in await watch.aread()
        assert not gateway.task.done()
        finish.set()
        assert (await call).status_code == 200


@pytest.mark.parametrize("ending", ["drain", "cancel"])
async def test_stopping_cuts_a_download_that_has_stalled(http, backend, backend_channel, ending):
    backend.script["OpenPackage"] = itertools.chain(
        [v1.FileChunk(info={"size": 2**50})], itertools.repeat(v1.FileChunk(data=bytes(2**20)))
    )
    async with (
        running_gateway(backend_channel, drain_timeout=0.2) as gateway,
        http.stream("GET", f"{gateway.url}{API}/packages/p/file") as download,
    ):
        gateway.stop.set() if ending == "drain" else gateway.task.cancel()
        await asyncio.wait([gateway.task])
        await backend.last.ended.wait()
        with pytest.raises(httpx.TransportError):
            await download.aread()
