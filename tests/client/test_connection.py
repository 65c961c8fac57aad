import json
import shutil
import socket
import subprocess
import sys

import grpc
import pytest

from datadownload import AsyncClient, InvalidArgument, Unavailable, v1
from datadownload.connection import Address, Certificates, find_connection
from tests.client.commands import Commands
from tests.gateway.scripted import Backend

LOCAL = {"url": "http://127.0.0.1:8100", "grpc": "127.0.0.1:8101", "adminToken": "admin-secret"}


@pytest.fixture
def connection_file(tmp_path, monkeypatch):
    monkeypatch.setenv("DATADOWNLOAD_DATA_DIR", str(tmp_path))
    path = tmp_path / "connection.json"
    path.write_text(json.dumps(LOCAL))
    return path


def found(*arguments):
    connection = find_connection(*arguments)
    return connection.address.url, connection.token


def test_arguments_beat_the_environment_which_beats_the_local_stack(connection_file, monkeypatch):
    assert found() == (LOCAL["url"], "admin-secret")
    monkeypatch.setenv("DATADOWNLOAD_TOKEN", "mine\n")
    assert found() == (LOCAL["url"], "mine")
    monkeypatch.setenv("DATADOWNLOAD_URL", "https://a.example")
    assert found() == ("https://a.example:443", "mine")
    assert found("b.example:1", "given") == ("grpc://b.example:1", "given")


def test_the_default_data_directory_is_searched_last(connection_file, monkeypatch):
    monkeypatch.delenv("DATADOWNLOAD_DATA_DIR")
    monkeypatch.setattr("datadownload.connection.default_data_dir", lambda: connection_file.parent)
    assert found() == (LOCAL["url"], "admin-secret")


@pytest.mark.parametrize(
    ("url", "token"),
    [
        ("http://127.0.0.1:8100/", "admin-secret"),
        ("grpc://127.0.0.1:8101", "admin-secret"),
        ("http://127.0.0.1:8102", ""),
        ("http://127.0.0.1:8100/other", ""),
        ("http://a.example:8100", ""),
    ],
)
def test_the_admin_token_goes_only_to_the_local_stack(connection_file, monkeypatch, url, token):
    assert found(url)[1] == token
    monkeypatch.setenv("DATADOWNLOAD_URL", url)
    assert found()[1] == token


def test_an_empty_token_does_not_become_the_admins(connection_file, monkeypatch):
    monkeypatch.setenv("DATADOWNLOAD_TOKEN", "")
    assert found() == (LOCAL["url"], "")


def test_a_connection_does_not_print_its_token(connection_file):
    assert "admin-secret" not in repr(find_connection())


@pytest.mark.parametrize("text", ["", "[]", '{"url": "http://127.0.0.1:1"}'])
def test_a_damaged_connection_file_matters_only_when_it_is_needed(connection_file, text):
    connection_file.write_text(text)
    with pytest.raises(Unavailable, match=r"connection\.json is damaged"):
        find_connection()
    assert found("a.example:1") == ("grpc://a.example:1", "")


async def test_without_a_server_the_command_says_how_to_get_one():
    assert "datadownload-server up" in await Commands().error("kinds")


async def test_a_server_that_is_down_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        for url in (address, f"http://{address}"):
            async with AsyncClient(url, retry_seconds=0) as client:
                with pytest.raises(Unavailable, match=address):
                    await client.users.get()


@pytest.mark.parametrize(
    ("url", "protocol", "normal"),
    [
        ("HTTPS://A.example/prefix/", "rest", "https://a.example:443/prefix"),
        ("localhost:50051", "grpc", "grpc://localhost:50051"),
        ("[::1]:50051", "grpc", "grpc://[::1]:50051"),
        ("grpcs://a.example", "grpc", "grpcs://a.example:443"),
    ],
)
def test_the_scheme_chooses_the_protocol(url, protocol, normal):
    assert (Address.parse(url).protocol, Address.parse(url).url) == (protocol, normal)


@pytest.mark.parametrize(
    "url", ["a.example", "ftp://a:1", "http://", "a:port", "a:1/path", "http://u:p@a", "http://["]
)
def test_a_bad_url_is_refused(url):
    with pytest.raises(InvalidArgument, match="url: must be"):
        Address.parse(url)


def test_certificates_are_not_ignored_in_silence():
    with pytest.raises(InvalidArgument, match="grpcs:// only"):
        find_connection("a.example:1", "", Certificates(ca=b"pem"))
    with pytest.raises(InvalidArgument, match="go together"):
        find_connection("grpcs://a.example", "", Certificates(certificate=b"pem"))


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the test's certificate")
async def test_grpcs_trusts_the_given_authority_and_shows_the_client_certificate(tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=test",
        "-addext",
    ]
    names = "subjectAltName=IP:127.0.0.1"
    subprocess.run([*make, names, "-keyout", key, "-out", cert], check=True, capture_output=True)
    backend = Backend()
    backend.script["GetUser"] = [v1.User(name="ada")]
    credentials = grpc.ssl_server_credentials(
        [(key.read_bytes(), cert.read_bytes())], cert.read_bytes(), require_client_auth=True
    )
    url = f"grpcs://127.0.0.1:{backend.server.add_secure_port('127.0.0.1:0', credentials)}"
    await backend.server.start()
    try:
        async with AsyncClient(url, ca_file=cert, cert_file=cert, key_file=key) as client:
            assert (await client.users.get()).name == "ada"
        async with AsyncClient(url, ca_file=cert, retry_seconds=0) as client:
            with pytest.raises(Unavailable):
                await client.users.get()
    finally:
        await backend.server.stop(None)


def test_importing_the_sdk_loads_no_transport_or_terminal_library():
    heavy = "{'grpc', 'httpx', 'click', 'rich'}"
    code = f"import sys, datadownload; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_command_line_loads_no_transport_or_data_library_until_it_is_used():
    heavy = "{'grpc', 'httpx', 'aiohttp', 'mcp', 'pyarrow', 'rich.console'}"
    code = f"import sys, datadownload.cli; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
