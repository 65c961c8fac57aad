"""One store by itself, as a container runs it, and the secrets that such containers share."""

import asyncio
import secrets
from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path

from datadownload_services.local import machine
from datadownload_services.local.data_directory import LOOPBACK, claim
from datadownload_services.local.private_files import write_private
from datadownload_services.local.progress import report
from datadownload_services.local.stores import BROKER, STORES, start_stores
from datadownload_services.local.supervisor import supervising
from datadownload_services.runtime.observe.monitor import Monitor
from datadownload_services.runtime.settings import StartupError, host_and_port

# A store is set up through loopback, so it must listen there too.
_HOSTS = (LOOPBACK, "0.0.0.0")


async def run(
    name: str,
    *,
    data_dir: Path,
    secrets_dir: Path,
    listen: str,
    advertise: str | None,
    monitor_listen: str | None,
) -> None:
    """Run until cancelled. Once the store is ready, `secrets_dir` has the settings to reach it."""
    host, _, port = listen.rpartition(":")
    if host not in _HOSTS or not port.isdecimal() or not 0 < int(port) < 65536:
        raise StartupError(f"--listen must be {' or '.join(f'{host}:PORT' for host in _HOSTS)}")
    try:
        monitor_listen = monitor_listen and host_and_port(monitor_listen)
    except ValueError as error:
        raise StartupError(f"--monitor: {error}") from None
    machine.require_usable(secrets_dir, "secrets directory")
    async with AsyncExitStack() as exits:
        directory = exits.enter_context(claim(data_dir))
        supervisor = await exits.enter_async_context(supervising(directory.path))
        directory.stores_host = host
        own_address = f"{LOOPBACK}:{directory.exact_port(name, int(port))}"
        chosen = [store for store in (*STORES, BROKER) if store.name == name]
        running = await start_stores(directory, supervisor, chosen)
        _publish(running.settings, secrets_dir, own_address, advertise or own_address)
        child = running.children[name]

        async def probe() -> None:
            if child.program.ready and not await child.program.ready(child):
                raise ConnectionError(name)

        stop = asyncio.Event()
        if monitor_listen:
            monitor = Monitor({name: probe}, [], stop)
            await exits.enter_async_context(monitor.serving(monitor_listen))
        report(f"{chosen[0].title} is ready on {listen}. Its log is {child.log.path}")
        await stop.wait()


def ensure_signing_secret(secrets_dir: Path) -> None:
    machine.require_usable(secrets_dir, "secrets directory")
    file = secrets_dir / "DATADOWNLOAD_SECRET"
    if not file.exists():
        write_private(file, secrets.token_hex(32))


def _publish(settings: Mapping[str, str], folder: Path, own_address: str, advertised: str) -> None:
    for variable, value in settings.items():
        write_private(folder / variable, value.replace(own_address, advertised))
