"""Real `up` processes. Those that only look at a stack share one."""

import json
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest

from datadownload import v1, verify
from datadownload_gateway import cookie, web_app
from datadownload_services.local import conda, stores
from tests.local.harness import (
    STORES,
    clean_environment,
    dead_port,
    grpcurl,
    is_running,
    remembered,
    run_server,
    up,
    wait_until,
)

SERVICES = {"account", "document", "file-request", "task", "package"}


@pytest.fixture(scope="module")
async def grpcurl_program():
    return await conda.tool(conda.GRPCURL)


@pytest.fixture(scope="module")
async def dead_proxy():
    # Installing does need the real network.
    await stores.install_stores()
    with dead_port() as port:
        names = ("http_proxy", "https_proxy", "all_proxy", "grpc_proxy")
        proxies = {n: f"http://127.0.0.1:{port}" for name in names for n in (name, name.upper())}
        yield {**proxies, "no_proxy": "", "NO_PROXY": ""}


@pytest.fixture(scope="module")
def shared(tmp_path_factory, dead_proxy):
    with up(tmp_path_factory.mktemp("up"), "--demo", variables=dead_proxy) as running:
        yield running


def assert_grpcurl_works(program, stack):
    listed = grpcurl(program, stack, "list").split()
    for name in ("Account", "Document", "FileRequest", "Package", "Task"):
        assert f"datadownload.v1.{name}Service" in listed
    assert "power-flow" in grpcurl(program, stack, "datadownload.v1.TaskService/ListKinds")
    user = grpcurl(
        program, stack, "-d", '{"name": "admin"}', "datadownload.v1.AccountService/GetUser"
    )
    assert json.loads(user)["admin"]


def test_it_prints_the_address_and_keeps_the_token_private(shared):
    assert shared.url in shared.output
    assert f"export DATADOWNLOAD_DATA_DIR={shared.data_dir}" in shared.output
    assert stat.S_IMODE((shared.data_dir / "connection.json").stat().st_mode) == 0o600
    commands = [psutil.Process(pid).cmdline() for pid in shared.children.values()]
    logs = [log.read_text() for log in (shared.data_dir / "logs").iterdir()]
    for secret in (shared.token, *remembered(shared.data_dir)["credentials"].values()):
        assert secret not in str([shared.output, commands, logs])


def test_the_printed_link_signs_in_once(shared):
    if not web_app.is_built():
        pytest.skip("the web app is not built")
    [link] = [line for line in shared.output.splitlines() if line.startswith(f"{shared.url}/#/")]
    sign_in = {"json": {"code": link.rpartition("/")[2]}, "headers": {cookie.CSRF_HEADER: "1"}}

    with httpx.Client(base_url=shared.url, trust_env=False) as browser:
        assert "<title>DataDownload</title>" in browser.get(link).text
        assert [browser.post("/api/session", **sign_in).status_code for _ in "12"] == [204, 401]
        assert browser.get("/api/dataDownload/users/me").json()["admin"]


def test_the_roles_run_in_few_children(shared):
    telemetry = {"mosquitto", "ingestor", "parse-worker", "demo-terminals"}

    assert set(shared.children) - telemetry == STORES | {
        "demo-upstream",
        "services",
        "workers",
        "gateway",
    }
    assert set(shared.children) > telemetry


def test_simulated_terminals_appear(shared):
    with shared.client() as client:
        device = wait_until(lambda: next((d for d in client.devices.list() if d.state.fix), None))

    assert (device.id[:5], device.simulated) == ("DEMO-", True)


def test_the_demo_geodatabase_can_be_extracted_at_once(shared, tmp_path):
    with shared.client() as client:
        saved = client.extracts.download("Demo parcels", "990100", output=tmp_path)

    assert saved.package.extract.feature_count == 178


@pytest.mark.large
def test_a_folder_of_geodatabases_needs_no_other_source(shared, tmp_path):
    folder = {"DATADOWNLOAD_GEO__FOLDER": str(shared.data_dir / "demo-geodatabases")}
    source = {"source": "demo.gdb", "division_field": "township"}

    with up(tmp_path / "data", variables=folder) as own, own.client() as client:
        assert not list(client.datasets.list())
        client.datasets.create("Land", category=v1.DATASET_CATEGORY_BASIC, **source)
        client.divisions.set("1", ["990102001"])
        saved = client.extracts.download("Land", "1", output=tmp_path)

    assert saved.package.extract.feature_count == 29


@pytest.mark.large
def test_a_broker_alone_is_a_source_and_one_that_refuses_is_named(shared, tmp_path):
    url = f"mqtt://127.0.0.1:{remembered(shared.data_dir)['ports']['mosquitto']}"

    with up(tmp_path / "data", "--mqtt-url", url) as refused, refused.client() as client:
        assert "Warning: the broker cannot be used: it refused the connection" in refused.output
        assert [kind.name for kind in client.kinds.list()] == ["gnss-raw"]
        assert not list(client.devices.list())


def test_the_printed_command_works_although_the_proxy_is_dead(shared, dead_proxy, tmp_path):
    example = [line for line in shared.output.splitlines() if line.startswith("  ")]

    environment = clean_environment(**dead_proxy)
    subprocess.run("\n".join(example), shell=True, cwd=tmp_path, env=environment, check=True)

    report = verify(tmp_path / "week.zip")
    assert (report.complete, report.simulated, len(report.files)) == (True, True, 14)


def test_grpcurl_lists_and_calls_the_services(shared, grpcurl_program):
    assert_grpcurl_works(grpcurl_program, shared)


def test_admin_token_gives_a_working_token(shared):
    secret = remembered(shared.data_dir)["credentials"]["secret"]

    result = run_server(
        "admin-token", DATADOWNLOAD_SECRET=secret, DATADOWNLOAD_GRPC__LISTEN=shared.grpc
    )

    headers = {"Authorization": f"Bearer {result.stdout.strip()}"}
    reply = httpx.get(f"{shared.url}/api/dataDownload/users", headers=headers, trust_env=False)
    assert reply.status_code == 200


def test_a_data_directory_in_use_is_refused_and_left_as_it_is(shared):
    children = shared.children

    result = run_server("up", "--demo", DATADOWNLOAD_DATA_DIR=str(shared.data_dir))

    assert result.returncode == 1
    assert f"is in use by process {shared.process.pid}" in result.stderr
    assert (shared.data_dir / "connection.json").exists()
    assert shared.children == children


def test_children_that_die_are_restarted(shared, tmp_path):
    killed = {name: shared.children[name] for name in ("workers", "gateway", "redis")}

    for pid in killed.values():
        os.kill(pid, signal.SIGKILL)

    wait_until(lambda: all(shared.children.get(n, pid) != pid for n, pid in killed.items()))
    wait_until(shared.is_ready)
    assert shared.download(tmp_path / "after.zip").complete
    assert "workers ended by signal 9; restarting" in shared.output


@pytest.mark.large
def test_a_source_url_is_the_source_and_with_split_each_service_has_a_process(
    shared, grpcurl_program, tmp_path
):
    upstream = f"http://127.0.0.1:{remembered(shared.data_dir)['ports']['demo-upstream']}"
    with dead_port() as port:
        pass

    with up(tmp_path / "data", "--source-url", upstream, "--split", "--port", port) as split:
        assert split.url == f"http://127.0.0.1:{port}"
        assert set(split.children) == STORES | SERVICES | {"workers", "gateway"}
        assert_grpcurl_works(grpcurl_program, split)
        report = split.download(tmp_path / "split.zip").report

    assert (report.complete, report.simulated) == (True, False)


@pytest.mark.large
def test_data_and_addresses_outlast_a_kill_and_a_clean_stop(tmp_path):
    data_dir = tmp_path / "data"
    with up(data_dir, "--demo") as first:
        original = first.download(tmp_path / "first.zip")
        leftovers = first.children
        first.process.kill()
    assert all(map(is_running, leftovers.values()))

    with up(data_dir, "--demo") as second:
        assert not any(map(is_running, leftovers.values()))
        assert (second.url, second.grpc) == (first.url, first.grpc)
        children = second.children
        second.process.send_signal(signal.SIGINT)
        assert second.process.wait() == 0
        assert "did not stop" not in second.output
    assert not any(map(is_running, children.values()))
    assert not (data_dir / "connection.json").exists()

    with dead_port(remembered(data_dir)["ports"]["mongodb"]), up(data_dir, "--demo") as third:
        assert "is taken, so mongodb moves" in third.output
        again = third.download(tmp_path / "again.zip")
        assert third.upstream_requests() == 0
        with third.client() as client:
            assert client.tasks.get(original.task.id).id == original.task.id
    assert third.process.returncode == 0
    assert [f.sha256 for f in again.report.files] == [f.sha256 for f in original.report.files]


def test_a_stop_during_the_start_leaves_nothing_running(tmp_path):
    command = [Path(sys.executable).with_name("datadownload-server"), "up", "--demo"]
    environment = clean_environment(DATADOWNLOAD_DATA_DIR=str(tmp_path))
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "Starting the simulated upstream" in line)
        children = psutil.Process(process.pid).children()
        process.terminate()
        rest = process.stderr.read()

    assert process.returncode == 0, rest
    assert children
    assert not any(is_running(child.pid) for child in children)
    assert not (tmp_path / "connection.json").exists()


def test_the_demo_writes_a_zip_and_refetches_nothing(tmp_path, dead_proxy):
    unusable = {"DATADOWNLOAD_REDIS_URL": "meant for a real deployment"}

    result = run_server("demo", "-o", tmp_path / "demo.zip", **dead_proxy, **unusable)

    assert result.returncode == 0, result.stderr
    assert "with 0 data requests" in result.stdout
    report = verify(tmp_path / "demo.zip")
    assert (len(report.files), report.complete, list(report.doubts)) == (7 * 7 * 2, True, [])
