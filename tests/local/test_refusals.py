"""What `datadownload-server` refuses before it starts anything."""

import subprocess
import sys

import pytest

from tests.local.harness import dead_port, run_server


def only_line(result):
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    return line


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        ([], {}, "there is no source of data: pass --demo"),
        (["--source-url", "upstream:9100"], {}, "--source-url must be an http"),
        (["--demo"], {"DATADOWNLOAD_WORK__LEASE_TTL": "0"}, "bad setting work.lease_ttl"),
        (["--demo"], {"DATADOWNLOAD_SOURCES__DEMO__RATE": "5"}, "bad setting sources.demo.rate"),
        (["--demo", "--config", "absent.toml"], {}, "cannot read absent.toml"),
    ],
)
def test_a_mistake_is_named_and_creates_nothing(tmp_path, arguments, variables, message):
    result = run_server("up", "--data-dir", tmp_path / "data", *arguments, **variables)

    assert message in only_line(result)
    assert not (tmp_path / "data").exists()


def test_a_file_is_no_data_directory(tmp_path):
    (tmp_path / "file").touch()

    result = run_server("up", "--demo", "--data-dir", tmp_path / "file")

    assert only_line(result).endswith("as the data directory: it is not a directory")


def test_a_taken_port_that_was_asked_for_is_named(tmp_path):
    with dead_port() as port:
        result = run_server("up", "--demo", "--data-dir", tmp_path, "--port", port)

    assert f"cannot listen on port {port}" in only_line(result)


def test_an_unknown_role_gets_the_list_of_roles():
    result = run_server("serve", "task", "tasks")

    assert result.returncode == 2
    assert "no role is called tasks: use all, services, workers" in result.stderr


def test_serve_names_a_missing_setting():
    assert "is missing" in only_line(run_server("serve", "services"))


def test_a_client_only_install_is_told_about_the_server_extra():
    without_extra = (
        "import sys; sys.modules['pydantic'] = None\n"
        "from datadownload_services.cli import main; main()"
    )

    result = subprocess.run(
        [sys.executable, "-c", without_extra, "up", "--demo"], capture_output=True, text=True
    )

    assert "[server] extra" in only_line(result)
