"""Runs `datadownload-server` as a person would, and looks at it from outside."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path

import httpx
import psutil

from datadownload import Client

SERVER = (sys.executable, "-m", "datadownload_services")
PATIENCE = 180
STORES = {"postgres", "mongodb", "redis", "minio"}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


async def eventually(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.02)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def clean_environment(**variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("DATADOWNLOAD_")}
    return {**inherited, **variables}


def run_server(*arguments, **variables):
    return subprocess.run(
        [*SERVER, *map(str, arguments)],
        env=clean_environment(**variables),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )


@contextmanager
def dead_port(port=0):
    """Hold a loopback port that refuses connections and that nobody else can listen on."""
    with socket.socket() as holder:

        def bound():
            with suppress(OSError):
                holder.bind(("127.0.0.1", port))
                return True

        # The option gets past the last owner's lingering connections; clearing it shuts others out.
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        wait_until(bound)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
        yield holder.getsockname()[1]


def recorded_children(data_dir):
    """The pid of each child, by name."""
    children = {}
    for path in (data_dir / "run").glob("*.json"):
        # The file may be coming or going.
        with suppress(FileNotFoundError, ValueError):
            children[path.stem] = json.loads(path.read_text())["pid"]
    return children


def remembered(data_dir):
    return json.loads((data_dir / "stack.json").read_text())


class Up:
    """A running `up`."""

    def __init__(self, process, data_dir, output_file):
        self.process = process
        self.data_dir = data_dir
        self._output_file = output_file
        wait_until(lambda: "is ready at" in self.output or process.poll() is not None)
        assert process.poll() is None, self.output
        connection = json.loads((data_dir / "connection.json").read_text())
        self.url, self.grpc = connection["url"], connection["grpc"]
        self.token = connection["adminToken"]

    @property
    def output(self):
        return self._output_file.read_text()

    @property
    def children(self):
        return recorded_children(self.data_dir)

    def is_ready(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/readyz", trust_env=False).is_success
        return False

    def client(self):
        return Client(self.url, self.token)

    def download(self, output, site="DEMO-BERLIN"):
        with self.client() as client:
            return client.download(
                [site],
                start_date=date(2024, 6, 1),
                end_date=date(2024, 6, 2),
                kinds=["power-flow"],
                output=output,
            )

    def upstream_requests(self):
        port = remembered(self.data_dir)["ports"]["demo-upstream"]
        reply = httpx.get(f"http://127.0.0.1:{port}/simulation/requests", trust_env=False)
        return reply.json()["dataRequests"]


@contextmanager
def up(data_dir, *arguments, command=SERVER, variables=None, **popen_options):
    is_known = (data_dir / "stack.json").exists() and "gateway" in remembered(data_dir)["ports"]
    if not is_known and "--port" not in arguments:
        # Two stacks that start at once would both find the default port free.
        with dead_port() as port:
            arguments = (*arguments, "--port", port)
    with tempfile.NamedTemporaryFile() as output:
        process = subprocess.Popen(
            [*command, "up", "--data-dir", data_dir, *map(str, arguments)],
            env=clean_environment(**(variables or {})),
            stdout=output,
            stderr=output,
            **popen_options,
        )
        try:
            yield Up(process, data_dir, Path(output.name))
        finally:
            process.terminate()
            process.wait(PATIENCE)


def grpcurl(program, stack, *arguments):
    """Return what grpcurl prints. The last argument follows the address."""
    *options, target = arguments
    token = ["-expand-headers", "-H", "authorization: Bearer ${TOKEN}"]
    return subprocess.run(
        [program, "-plaintext", *token, *options, stack.grpc, target],
        env={"TOKEN": stack.token},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
