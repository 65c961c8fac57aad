import os

import pytest

from datadownload import AsyncClient
from datadownload.grpc_transport import open_channel
from tests.client.commands import Commands
from tests.gateway.scripted import Backend, running_gateway


@pytest.fixture(autouse=True)
def no_local_stack(monkeypatch, tmp_path):
    """A stack that the developer has running must never be found."""
    for name in ("DATADOWNLOAD_URL", "DATADOWNLOAD_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("DATADOWNLOAD_DATA_DIR", os.fspath(tmp_path / "no-stack"))


@pytest.fixture(scope="session")
async def scripted_servers():
    backend = Backend()
    await backend.server.start()
    async with open_channel(backend.address) as channel, running_gateway(channel) as gateway:
        yield backend, gateway
    await backend.server.stop(None)


@pytest.fixture
def backend(scripted_servers):
    backend, _ = scripted_servers
    backend.script.clear()
    backend.calls.clear()
    return backend


@pytest.fixture(params=["rest", "grpc"])
def scripted_url(request, scripted_servers, backend):
    return scripted_servers[1].url if request.param == "rest" else backend.address


@pytest.fixture
async def scripted_client(scripted_url):
    async with AsyncClient(scripted_url, "token") as client:
        yield client


@pytest.fixture
def scripted_cli(scripted_servers, backend):
    return Commands(scripted_servers[1].url, "token")
