"""Which processes `up` runs above the stores, and what each is told."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from datadownload_services.local.data_directory import LOOPBACK, DataDirectory
from datadownload_services.local.demo.server import COUNT_PATH
from datadownload_services.local.probes import answers_grpc, answers_http
from datadownload_services.local.supervisor import Program
from datadownload_services.roles import SERVICE_ROLES, WORKER_ROLES, in_use
from datadownload_services.runtime.settings import Settings

DEFAULT_PORT = 8080

# -P keeps a folder in the working directory from shadowing a library.
_PYTHON = (sys.executable, "-P", "-m")
# To close connections and hand work back, once the drain is over.
_STOP_MARGIN = 15
# glibc and Arrow would give threads many heaps, each of which keeps the buffers that it has freed.
_FEW_HEAPS = {"MALLOC_ARENA_MAX": "2", "ARROW_DEFAULT_MEMORY_POOL": "system"}
# Each gets a process of its own, so that neither holds up anything else.
_ALONE = ("ingestor", "parse-worker")


@dataclass(frozen=True)
class Addresses:
    gateway: str
    # Of each service role. Roles with the same address share a process.
    services: Mapping[str, str]
    # The gateway's address for gRPC, when the services have none in common.
    forwarding: str | None
    # Of each process's monitoring port, by its name, if there are any.
    monitors: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def choose(
        cls, directory: DataDirectory, port: int | None, split: bool, settings: Settings
    ) -> "Addresses":
        if port:
            gateway = f"{LOOPBACK}:{directory.exact_port('gateway', port)}"
        else:
            gateway = f"{LOOPBACK}:{directory.port('gateway', preferred=DEFAULT_PORT)}"
        grpc = f"{LOOPBACK}:{directory.port('grpc')}"
        roles = in_use(SERVICE_ROLES, settings)
        if not split:
            return cls(gateway, dict.fromkeys(roles, grpc), None)
        return cls(gateway, {r: f"{LOOPBACK}:{directory.port(r)}" for r in roles}, grpc)

    @property
    def alone(self) -> Sequence[str]:
        return _ALONE if "telemetry" in self.services else ()

    def with_monitors(self, directory: DataDirectory, *, for_all: bool) -> "Addresses":
        """Without one, nothing would say when the ingestor has subscribed."""
        names = list(self.alone[:1])
        if for_all:
            services = self.services if self.forwarding else ["services"]
            names = [*services, "workers", *self.alone, "gateway"]
        monitors = {name: f"{LOOPBACK}:{directory.port(f'{name}-monitor')}" for name in names}
        return replace(self, monitors=monitors)

    @property
    def url(self) -> str:
        return f"http://{self.gateway}"

    @property
    def grpc(self) -> str:
        return self.forwarding or self.services["account"]

    def settings(self) -> dict[str, str]:
        variables = {"DATADOWNLOAD_GATEWAY__LISTEN": self.gateway}
        if self.forwarding:
            variables["DATADOWNLOAD_GATEWAY__GRPC_LISTEN"] = self.forwarding
        for role, address in self.services.items():
            variables[f"DATADOWNLOAD_GRPC__TARGETS__{role.upper().replace('-', '_')}"] = address
        return variables


@dataclass(frozen=True)
class Layout:
    addresses: Addresses
    # `DATADOWNLOAD_*` variables for every role, on top of this process's environment.
    settings: Mapping[str, str]
    config_file: Path | None
    drain_timeout: float

    def services(self) -> list[Program]:
        if self.addresses.forwarding is None:
            return [self._service("services", SERVICE_ROLES, self.addresses.grpc)]
        return [self._service(role, [role], at) for role, at in self.addresses.services.items()]

    def workers(self) -> list[Program]:
        alone = self.addresses.alone
        together = [role for role in WORKER_ROLES if role not in _ALONE]
        return [self._worker("workers", together), *(self._worker(role, [role]) for role in alone)]

    def gateway(self) -> Program:
        ready = f"{self.addresses.url}/readyz"
        return replace(self._program("gateway", ["gateway"]), ready=lambda _: answers_http(ready))

    def _worker(self, name: str, roles: Sequence[str]) -> Program:
        program = self._program(name, roles)
        if monitor := self.addresses.monitors.get(name):
            # Not /readyz: a broker that is away must not keep everything else from starting.
            return replace(program, ready=lambda _: answers_http(f"http://{monitor}/healthz"))
        return program

    def _service(self, name: str, roles: Sequence[str], address: str) -> Program:
        program = self._program(name, roles, DATADOWNLOAD_GRPC__LISTEN=address)
        return replace(program, ready=lambda _: answers_grpc(address))

    def _program(self, name: str, roles: Sequence[str], **settings: str) -> Program:
        config = ["--config", str(self.config_file)] if self.config_file else []
        if monitor := self.addresses.monitors.get(name):
            settings["DATADOWNLOAD_MONITOR__LISTEN"] = monitor
        inherited = {**_FEW_HEAPS, **os.environ, **_no_proxy()}
        return Program(
            name,
            [*_PYTHON, "datadownload_services", "serve", *roles, *config],
            inherited | {**self.settings, **self.addresses.settings(), **settings},
            stop_timeout=self.drain_timeout + _STOP_MARGIN,
        )


def demo_upstream(port: int) -> Program:
    return Program(
        "demo-upstream",
        [*_PYTHON, "datadownload_services.local.demo", str(port)],
        dict(os.environ),
        ready=lambda _: answers_http(f"http://{LOOPBACK}:{port}{COUNT_PATH}"),
    )


def demo_terminals(broker: Mapping[str, str]) -> Program:
    command = [*_PYTHON, "datadownload_services.local.demo.terminals"]
    return Program("demo-terminals", command, {**os.environ, **broker})


def _no_proxy() -> dict[str, str]:
    """Exempt loopback from any proxy, which a real upstream may still need."""
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if exempt != "*":
        exempt = ",".join(filter(None, (exempt, LOOPBACK, "localhost")))
    return {"no_proxy": exempt, "NO_PROXY": exempt}
