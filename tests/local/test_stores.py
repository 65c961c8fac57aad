import io
import json
import os
import signal
import stat
from pathlib import Path

import asyncpg
import httpx
import psutil
import pytest
from minio import Minio, S3Error
from pymongo import MongoClient
from pymongo.errors import OperationFailure
from redis import Redis
from redis.exceptions import AuthenticationError

from datadownload_services.local import stores as local
from datadownload_services.local.stores import running_stores
from datadownload_services.runtime.settings import StartupError
from tests.local.harness import STORES, dead_port, eventually, is_running, remembered


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("stores") / "data dir {é}"


@pytest.fixture(scope="module")
async def local_stores(data_dir):
    async with running_stores(data_dir) as running:
        yield running


async def query(stores, sql):
    connection = await asyncpg.connect(stores.environment["DATADOWNLOAD_POSTGRES_URL"])
    try:
        return await connection.fetchval(sql)
    finally:
        await connection.close()


def mongo(stores):
    return MongoClient(stores.environment["DATADOWNLOAD_MONGODB_URL"])


def test_every_store_listens_on_loopback_only(local_stores):
    assert set(local_stores.children) == STORES
    for child in local_stores.children.values():
        sockets = psutil.Process(child.pid).net_connections()
        hosts = {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN}
        assert "127.0.0.1" in hosts
        assert hosts <= {"127.0.0.1", "::1"}


async def test_every_store_refuses_a_caller_without_the_password(local_stores, data_dir):
    ports = remembered(data_dir)["ports"]

    with pytest.raises(asyncpg.InvalidPasswordError):
        await asyncpg.connect(f"postgresql://datadownload:no@127.0.0.1:{ports['postgres']}")
    with (
        MongoClient("127.0.0.1", ports["mongodb"], directConnection=True) as client,
        pytest.raises(OperationFailure, match="requires authentication"),
    ):
        client.datadownload.things.find_one()
    with (
        Redis("127.0.0.1", ports["redis"], retry=None) as client,
        pytest.raises(AuthenticationError),
    ):
        client.ping()
    assert httpx.get(f"http://127.0.0.1:{ports['minio']}", trust_env=False).status_code == 403


def test_credentials_are_private_and_on_no_command_line(local_stores, data_dir):
    assert stat.S_IMODE((data_dir / "stack.json").stat().st_mode) == 0o600
    assert stat.S_IMODE((data_dir / "stores").stat().st_mode) == 0o700
    commands = str([child.program.command for child in local_stores.children.values()])
    logs = "".join(log.read_text() for log in (data_dir / "logs").iterdir())
    for credential in remembered(data_dir)["credentials"].values():
        assert credential not in commands + logs


async def test_postgres_keeps_its_durability(local_stores):
    for setting in ("fsync", "synchronous_commit", "full_page_writes"):
        assert await query(local_stores, f"SHOW {setting}") == "on"


def test_mongodb_has_transactions(local_stores):
    with mongo(local_stores) as client, client.start_session() as session:
        things = client.get_default_database().things
        session.with_transaction(lambda _: things.insert_one({"_id": 1}, session=session))
        assert things.count_documents({}) == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="the tests are not run by root")
def test_for_root_postgres_runs_as_nobody_with_one_capability(local_stores, data_dir):
    pid = local_stores.children["postgres"].pid
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )

    assert set(psutil.Process(pid).uids()) == {65534}
    assert int(status["CapPrm"], 16).bit_count() == 1
    assert stat.S_IMODE(data_dir.stat().st_mode) == 0o700


async def test_a_directory_in_use_is_refused(local_stores, data_dir):
    with pytest.raises(StartupError, match=f"in use by process {os.getpid()}"):
        async with running_stores(data_dir):
            pass


async def test_killed_stores_come_back_with_their_data(local_stores):
    await query(local_stores, "CREATE TABLE survivor AS SELECT 7 AS n")
    with mongo(local_stores) as client:
        client.get_default_database().survivor.insert_one({"n": 7})
    killed = {name: child.pid for name, child in local_stores.children.items()}

    for pid in killed.values():
        os.kill(pid, signal.SIGKILL)

    children = local_stores.children
    await eventually(lambda: all(children[name].pid != pid for name, pid in killed.items()))
    log = children["postgres"].log
    await eventually(lambda: any("ready to accept" in line for line in log.recent_lines()))
    assert await query(local_stores, "SELECT n FROM survivor") == 7
    with mongo(local_stores) as client:
        assert client.get_default_database().survivor.find_one()["n"] == 7


async def test_a_second_start_moves_only_the_taken_port_and_keeps_the_data(tmp_path):
    async with running_stores(tmp_path) as first:
        await query(first, "CREATE TABLE kept AS SELECT 1 AS n")
        with mongo(first) as client:
            client.get_default_database().kept.insert_one({"n": 2})
    assert not any(is_running(child.pid) for child in first.children.values())
    # As after a power failure, when another program has got the server's pid.
    (tmp_path / "stores/postgres/data/postmaster.pid").write_text("1\n")

    with dead_port(remembered(tmp_path)["ports"]["mongodb"]):
        async with running_stores(tmp_path) as second:
            assert await query(second, "SELECT n FROM kept") == 1
            with mongo(second) as client:
                kept = client.get_default_database().kept
                assert kept.update_one({"n": 2}, {"$set": {"n": 3}}).modified_count == 1

    changed = {name for name, _ in first.environment.items() ^ second.environment.items()}
    assert changed == {"DATADOWNLOAD_MONGODB_URL"}


async def test_a_directory_with_the_constant_access_key_gets_its_own_and_keeps_its_objects(
    local_stores, tmp_path
):
    def client(stores, access_key):
        return Minio(
            endpoint=stores.settings["DATADOWNLOAD_S3__URL"].removeprefix("http://"),
            access_key=access_key,
            secret_key=stores.settings["DATADOWNLOAD_S3__SECRET_KEY"],
            secure=False,
        )

    minio = [store for store in local.STORES if store.name == "minio"]
    state, constant = tmp_path / "stack.json", "datadownload"
    state.write_text(json.dumps({"credentials": {"minio-access-key": constant}, "ports": {}}))
    async with running_stores(tmp_path, minio) as older:
        client(older, constant).make_bucket(bucket_name="kept")
        client(older, constant).put_object(
            bucket_name="kept", object_name="a", data=io.BytesIO(b"whole"), length=5
        )
    # Earlier releases ran with that key, and did not note it.
    noted = remembered(tmp_path)
    del noted["credentials"]["minio-access-key"]
    state.write_text(json.dumps(noted))

    async with running_stores(tmp_path, minio) as newer:
        key = newer.settings["DATADOWNLOAD_S3__ACCESS_KEY"]
        with client(newer, key).get_object(bucket_name="kept", object_name="a") as reply:
            assert reply.read() == b"whole"
        with pytest.raises(S3Error, match="InvalidAccessKeyId"):
            client(newer, constant).list_buckets()
    assert len(key) == 40
    assert key != local_stores.settings["DATADOWNLOAD_S3__ACCESS_KEY"]
