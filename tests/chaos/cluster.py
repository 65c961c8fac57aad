"""The product's roles as real processes, on databases of their own."""

import asyncio
import json
import os
import signal
from contextlib import asynccontextmanager, suppress
from functools import partial

import psutil

from datadownload import AsyncClient
from datadownload_services import roles as product
from datadownload_services.local.probes import answers_http
from tests.chaos.steps import Trap
from tests.support.stack import free_address, merged, running_stack
from tests.support.waiting import eventually

# For anything that must happen at last, however loaded the machine is.
PATIENCE = 120

ROLES = [role for role in product.ROLES if role not in product.OPTIONAL_ROLES]
_REPLICATED = ("document", "file-request", *product.WORKER_ROLES)
REPLICAS = {
    f"{role}-{number}": [role]
    for role in ROLES
    for number in ((1, 2) if role in _REPLICATED else (1,))
}
_READY = b'"event": "ready"'


class Member:
    """One process, across its restarts."""

    def __init__(self, name, roles, log, launch):
        self.name, self.roles, self.log = name, roles, log
        self._launch = launch
        self._process = None
        log.touch()

    async def start(self, *, fenced=True):
        """A start is refused while a store is away, so it is repeated as a supervisor would."""
        async with asyncio.timeout(PATIENCE):
            while not await self._try_start(fenced):
                await asyncio.sleep(0.5)

    async def _try_start(self, fenced):
        with self.log.open("rb") as log:
            start = log.seek(0, os.SEEK_END)
            self._process = psutil.Process(await asyncio.to_thread(self._launch, fenced=fenced))
            while not self.is_dead():
                log.seek(start)
                if _READY in log.read():
                    return True
                await asyncio.sleep(0.02)
        return False

    def is_dead(self):
        # Its port is held until the last of its threads has gone.
        return self._process.status() == psutil.STATUS_ZOMBIE and self._process.num_threads() <= 1

    def is_paused(self):
        return self._process.status() == psutil.STATUS_STOPPED

    def signal(self, number):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)

    async def kill(self):
        if self._process:
            self.signal(signal.SIGKILL)
            await eventually(self.is_dead)

    def logged_errors(self):
        """The product logs as an error only what it did not foresee."""
        for line in self.log.read_text(errors="replace").splitlines():
            if line.startswith("Traceback"):
                yield line
            elif '"level": "error"' in line:
                entry = json.loads(line)
                cause = entry.get("exception", "").strip().rpartition("\n")[2]
                yield f"{entry['event']}: {cause}"[:300]


class Cluster:
    def __init__(self, stack, members, steps_folder):
        # Never started: it only reaches the stores, as `stack.mongo("Task")` and the like.
        self.stack = stack
        self.members = members
        self.trap = partial(Trap, steps_folder)
        self.admin = None
        self._clients = []

    def with_role(self, role):
        return [member for member in self.members.values() if role in member.roles]

    async def start(self):
        await asyncio.gather(*(member.start() for member in self.members.values()))
        await self.ready()
        self.admin = self._client(await product.issue_admin_token(self.stack.settings))

    async def ready(self):
        await eventually(lambda: answers_http(f"{self.stack.url}/readyz"), PATIENCE)

    async def new_client(self):
        name = f"user-{len(self._clients)}-{os.urandom(3).hex()}"
        await self.admin.users.create(name)
        return self._client((await self.admin.tokens.create(name)).token)

    def _client(self, token):
        self._clients.append(AsyncClient(self.stack.url, token, retry_seconds=PATIENCE))
        return self._clients[-1]

    async def close(self):
        for member in self.members.values():
            await member.kill()
        for client in self._clients:
            await client.close()


@asynccontextmanager
async def running_cluster(launcher, stores, upstream, folder, layout, **settings):
    """`layout` gives the roles of each process. Keywords are settings."""
    addresses = {name: free_address() for name in layout}
    targets = {
        role.replace("-", "_"): "ipv4:"
        + ",".join(addresses[n] for n in layout if role in layout[n])
        for role in product.SERVICE_ROLES
        if role in ROLES
    }
    settings = merged(settings, {"grpc": {"targets": targets}})
    steps_folder, logs = folder / "steps", folder / "logs"
    steps_folder.mkdir()
    logs.mkdir(exist_ok=True)
    async with running_stack(stores, upstream, start=False, **settings) as stack:
        shared = dict(_variables("DATADOWNLOAD_", stack.settings.model_dump(exclude_unset=True)))
        members = {}
        for name, roles in layout.items():
            environment = shared | {"DATADOWNLOAD_GRPC__LISTEN": addresses[name]}
            log = logs / f"{name}.log"
            launch = partial(launcher.start, roles, environment, log, steps_folder)
            members[name] = Member(name, roles, log, launch)
        cluster = Cluster(stack, members, steps_folder)
        try:
            await cluster.start()
            yield cluster
        finally:
            await cluster.close()


def _variables(prefix, settings):
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _variables(f"{prefix}{key.upper()}__", value)
        else:
            secret = getattr(value, "get_secret_value", None)
            yield prefix + key.upper(), secret() if secret else str(value)
