"""Fixtures for tests that kill real processes. A module chooses them with `LAYOUT`."""

import pytest

from tests.chaos.checker import Checker
from tests.chaos.cluster import running_cluster
from tests.chaos.launcher import running_launcher
from tests.chaos.upstream import running_upstream


@pytest.fixture(scope="session")
def launcher():
    with running_launcher() as running:
        yield running


@pytest.fixture(scope="module")
async def changing_upstream():
    async with running_upstream() as running:
        yield running


@pytest.fixture(scope="module")
async def cluster(request, launcher, stores, changing_upstream, tmp_path_factory):
    """Its leases are long, so that they run out when a test says so and never under load."""
    folder, layout = tmp_path_factory.mktemp("cluster"), request.module.LAYOUT
    work = {"lease_ttl": 600, "sweep_interval": 0.1, "delete_grace": 0.05}
    async with running_cluster(
        launcher, stores, changing_upstream, folder, layout, work=work
    ) as running:
        yield running


@pytest.fixture
def checker(cluster, changing_upstream, tmp_path):
    return Checker(cluster, changing_upstream, tmp_path)


@pytest.fixture
async def user(checker):
    return await checker.new_user()


@pytest.fixture
def site(changing_upstream):
    return changing_upstream.add_site()
