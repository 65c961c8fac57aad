import httpx
import pytest

from datadownload.grpc_transport import open_channel
from datadownload.v1.stubs import SERVICES
from tests.gateway.scripted import TOKEN, Backend, running_gateway


@pytest.fixture(scope="session")
async def scripted_backend():
    backend = Backend()
    await backend.server.start()
    yield backend
    await backend.server.stop(None)


@pytest.fixture
async def backend(scripted_backend):
    scripted_backend.script.clear()
    scripted_backend.calls.clear()
    for service in SERVICES:
        await scripted_backend.health.set(service.full_name, "SERVING")
    return scripted_backend


@pytest.fixture(scope="session")
async def backend_channel(scripted_backend):
    async with open_channel(scripted_backend.address) as channel:
        yield channel


@pytest.fixture(scope="session")
async def gateway(backend_channel):
    async with running_gateway(backend_channel) as running:
        yield running


@pytest.fixture
async def anonymous(gateway, backend):
    # Without `verify`, no certificate bundle is loaded for each test.
    async with httpx.AsyncClient(base_url=gateway.url, trust_env=False, verify=False) as client:
        yield client


@pytest.fixture
def http(anonymous):
    anonymous.headers["authorization"] = f"Bearer {TOKEN}"
    return anonymous
