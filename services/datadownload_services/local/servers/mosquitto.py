"""Mosquitto, set up as the ingestor needs any broker to be."""

import asyncio
from contextlib import suppress

from datadownload_services.local.conda import Package
from datadownload_services.local.data_directory import LOOPBACK, DataDirectory
from datadownload_services.local.private_files import write_private
from datadownload_services.local.servers import USER, Server, server_environment
from datadownload_services.local.supervisor import Program, Supervisor

PACKAGE = Package("mosquitto", "2.0.20")

# Keeps whatever the ingestor has not acknowledged, however long it is away. Never add
# queue_qos0_messages: at a reconnection, each such message makes Mosquitto skip one at QoS 1.
DURABILITY = (
    "persistence true",
    "autosave_interval 10",
    "max_queued_messages 0",
    "max_queued_bytes 0",
)


async def prepare(directory: DataDirectory, supervisor: Supervisor) -> Server:
    folder = directory.store_folder("mosquitto")
    password, port = directory.credential("mosquitto"), directory.port("mosquitto")
    # Hashed in place, so that the password is in no command line.
    write_private(folder / "passwords", f"{USER}:{password}\n")
    hashing = (PACKAGE.program("mosquitto_passwd"), "-U", "passwords")
    await supervisor.run_to_end(
        Program("mosquitto-setup", hashing, server_environment(), cwd=folder)
    )
    config = (
        f"listener {port} {directory.stores_host}",
        "password_file passwords",
        "set_tcp_nodelay true",
        # As root, it would otherwise become a user who cannot reach its files.
        "user root",
        *DURABILITY,
    )
    write_private(folder / "mosquitto.conf", "\n".join(config) + "\n")
    program = Program(
        "mosquitto",
        [PACKAGE.prefix / "sbin/mosquitto", "-c", "mosquitto.conf"],
        server_environment(),
        ready=lambda _: _listens(port),
        cwd=folder,
    )
    settings = {"URL": f"mqtt://{LOOPBACK}:{port}", "USERNAME": USER, "PASSWORD": password}
    return Server(program, {f"DATADOWNLOAD_MQTT__{key}": value for key, value in settings.items()})


async def _listens(port: int) -> bool:
    with suppress(OSError):
        _, writer = await asyncio.open_connection(LOOPBACK, port)
        writer.close()
        await writer.wait_closed()
        return True
    return False
