import re

import pytest
from click.testing import CliRunner

from datadownload import AsyncClient, v1
from datadownload_services.cli import main
from datadownload_services.roles import OPTIONAL_ROLES, ROLES, WORKER_ROLES
from tests.operations.containers import ROOT, read_compose, running_containers
from tests.operations.outside import ORDER, readiness
from tests.support.broker import Broker
from tests.support.gnss import gga, nmea
from tests.support.waiting import eventually

STORES = ("postgres", "mongodb", "redis", "minio", "mosquitto")


async def test_each_role_and_store_has_a_checked_container_and_few_a_port(tmp_path):
    services = await read_compose(tmp_path)

    for role in ROLES:
        assert services[role]["command"] == ["datadownload-server", "serve", role]
    for name in (*ROLES, *STORES):
        assert services[name]["healthcheck"]["test"]
    for store in STORES:
        assert (store, "/data") in [(v["source"], v["target"]) for v in services[store]["volumes"]]
    published = {(n, port["host_ip"]) for n, s in services.items() for port in s.get("ports", ())}
    assert published == {("gateway", "127.0.0.1"), ("mosquitto", "127.0.0.1")}


async def test_every_image_is_a_stage_of_the_dockerfile_that_is_not_root(tmp_path):
    users = {}
    for stage in re.split(r"^FROM ", (ROOT / "Dockerfile").read_text(), flags=re.M)[1:]:
        base, _, name = stage.split()[:3]
        users[name] = [users.get(base, "root"), *re.findall(r"^USER (\S+)", stage, re.M)][-1]

    for service in (await read_compose(tmp_path)).values():
        assert "user" not in service
        assert users[service["build"]["target"]] == "10001:10001"


async def test_a_dot_env_file_names_the_upstream(tmp_path):
    chosen = {
        "DATADOWNLOAD_SOURCE": "default",
        "DATADOWNLOAD_SOURCES__DEFAULT__URL": "http://127.0.0.1:1/api",
    }
    (tmp_path / ".env").write_text("".join(f"{key}={value}\n" for key, value in chosen.items()))

    services = await read_compose(tmp_path)

    for role in ROLES:
        assert chosen.items() <= services[role]["environment"].items()


@pytest.mark.parametrize(
    ("addresses", "reason"),
    [
        (["--listen", "6379"], "--listen must be 127.0.0.1:PORT"),
        (["--listen", "127.0.0.1:6379", "--monitor", "9464"], "--monitor: write the address as"),
    ],
)
def test_a_store_refuses_an_address_without_a_host_before_it_starts(tmp_path, addresses, reason):
    folders = ["--data-dir", str(tmp_path / "data"), "--secrets-dir", str(tmp_path / "secrets")]

    result = CliRunner().invoke(main, ["store", "redis", *addresses, *folders])

    assert reason in result.stderr
    assert not any(tmp_path.iterdir())


async def publish_and_read(containers, secrets, token):
    await Broker(secrets).publish("terminal/ROVER/raw", [nmea(gga("120000"))])
    async with AsyncClient(f"http://{containers.address('gateway', 8080)}", token) as client:

        async def fixes():
            return [device.state.fix async for device in client.devices.list()]

        await eventually(fixes, equals=[v1.FIX_SINGLE])


@pytest.mark.large
async def test_the_containers_commands_deliver_a_zip_outlive_a_store_and_stop_cleanly(tmp_path):
    async with running_containers(await read_compose(tmp_path), tmp_path) as containers:
        token = await containers.exec("account", "datadownload-server", "admin-token")
        secrets = {file.name: file.read_text() for file in (tmp_path / "secrets").iterdir()}

        await containers.stop("redis")
        for worker in set(WORKER_ROLES) - set(OPTIONAL_ROLES):
            state = await readiness(containers.address(worker, 9464))
            assert state == {"status": "unavailable", "stores": ["redis"]}
        assert not await containers.is_healthy("fetch-worker")
        await containers.start("redis", "secret")
        await eventually(lambda: containers.is_healthy("gateway"))

        for url in (
            f"http://{containers.address('gateway', 8080)}",
            f"grpc://{containers.address('gateway', 50051)}",
        ):
            async with AsyncClient(url, token) as client:
                result = await client.download(["DEMO-BERLIN"], output=tmp_path / "a.zip", **ORDER)
            assert result.complete
        await publish_and_read(containers, secrets, token)

    assert {process.returncode for process in containers.processes.values()} == {0}
    assert {file.name: file.read_text() for file in (tmp_path / "secrets").iterdir()} == secrets
    assert {file.stat().st_mode & 0o777 for file in (tmp_path / "secrets").iterdir()} == {0o600}
    logs = "".join(map(containers.log, containers.services))
    for name in ("DATADOWNLOAD_SECRET", "DATADOWNLOAD_S3__SECRET_KEY", "DATADOWNLOAD_REDIS_URL"):
        assert secrets[name] not in logs
