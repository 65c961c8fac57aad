"""Installs pinned programs from conda-forge into a per-user cache."""

import asyncio
import fcntl
import os
import platform
import shutil
from collections.abc import AsyncIterator, Awaitable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs
import rattler
from rattler.exceptions import GatewayError, InstallerError, IoError, SolverError

from datadownload_services.local import machine
from datadownload_services.local.progress import report
from datadownload_services.runtime.settings import StartupError

# Measured on the four stores: 1,050 MB unpacked from 200 MB of downloads.
_UNPACKED_PER_BYTE = 7


@dataclass(frozen=True)
class Package:
    name: str
    version: str

    @property
    def prefix(self) -> Path:
        # A home directory may be shared between machines of different kinds.
        return cache_dir() / "programs" / f"{self.name}-{self.version}-{platform.machine()}"

    @property
    def marker(self) -> Path:
        """Written last, so a prefix without it is what an interrupted install left."""
        return self.prefix / ".installed"

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    def program(self, name: str) -> Path:
        return self.prefix / "bin" / name


BUF = Package("buf", "1.66.0")
COMPOSE = Package("docker-compose", "5.5.1")
GDAL = Package("libgdal-core", "3.13.3")
GRPCURL = Package("grpcurl", "1.9.3")
NODE = Package("nodejs", "24.16.0")
SEVEN_ZIP = Package("7zip", "26.01")


def cache_dir() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or platformdirs.user_cache_path()
    return Path(base, "datadownload").absolute()


async def tool(package: Package, program: str | None = None) -> Path:
    """Install the package if need be, and return its program, by default the one of its name."""
    await install(package)
    return package.program(program or package.name)


async def install(*packages: Package) -> None:
    """Those that are missing, side by side."""
    if all(package.marker.exists() for package in packages):
        return
    machine.require_supported_platform()
    machine.require_usable(cache_dir(), "cache (XDG_CACHE_HOME moves it)")
    async with _only_installer():
        client = rattler.Client.default_client()
        gateway = rattler.Gateway(cache_dir=cache_dir() / "repodata", client=client)
        missing = [package for package in packages if not package.marker.exists()]
        records = dict[Package, list[rattler.RepoDataRecord]]()

        async def solve(package: Package) -> None:
            report(f"Installing {package} from conda-forge into {cache_dir()}")
            with _failing_as(package):
                records[package] = await rattler.solve(
                    ["conda-forge"],
                    [f"{package.name} =={package.version}"],
                    gateway=gateway,
                    virtual_packages=rattler.VirtualPackage.detect(),
                )

        async def link(package: Package) -> None:
            await asyncio.to_thread(shutil.rmtree, package.prefix, ignore_errors=True)
            with _failing_as(package):
                await rattler.install(
                    records[package],
                    package.prefix,
                    cache_dir=cache_dir() / "packages",
                    client=client,
                    show_progress=False,
                )
            package.marker.touch()

        await _all(map(solve, missing))
        sizes = {record.url: record.size or 0 for each in records.values() for record in each}
        machine.require_space(cache_dir(), sum(sizes.values()) * _UNPACKED_PER_BYTE)
        await _all(map(link, missing))


async def _all(steps: Iterable[Awaitable[None]]) -> None:
    """Each ends before an error is raised, so that none writes after the lock is released."""
    for error in filter(None, await asyncio.gather(*steps, return_exceptions=True)):
        raise error


@contextmanager
def _failing_as(package: Package) -> Iterator[None]:
    try:
        yield
    except (GatewayError, InstallerError, IoError, SolverError) as error:
        cause = " ".join(str(error).split())
        raise StartupError(f"cannot install {package} from conda-forge: {cause}") from error


@asynccontextmanager
async def _only_installer() -> AsyncIterator[None]:
    with (cache_dir() / "install.lock").open("w") as lock:
        waiting = False
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if not waiting:
                    report("Waiting for another install to finish")
                waiting = True
                # A blocking wait, in a thread, could not be cancelled by Ctrl-C.
                await asyncio.sleep(0.2)
        yield
