"""Installs, starts and supervises the stores, for `up` and for tests alike."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from datadownload_services.local import conda
from datadownload_services.local.data_directory import DataDirectory, claim
from datadownload_services.local.progress import report
from datadownload_services.local.servers import Server, minio, mongodb, mosquitto, postgres, redis
from datadownload_services.local.supervisor import Child, Supervisor, supervising
from datadownload_services.runtime.settings import Settings


@dataclass(frozen=True)
class Store:
    # Of its folder, port and process.
    name: str
    title: str
    # The setting that names one to use instead.
    setting: str
    package: conda.Package
    prepare: Callable[[DataDirectory, Supervisor], Awaitable[Server]]
    # Whether another major version cannot open its files.
    files_follow_major: bool = False


STORES = (
    Store("postgres", "PostgreSQL", "postgres_url", postgres.PACKAGE, postgres.prepare, True),
    Store("mongodb", "MongoDB", "mongodb_url", mongodb.PACKAGE, mongodb.prepare, True),
    Store("redis", "Redis", "redis_url", redis.PACKAGE, redis.prepare),
    Store("minio", "MinIO", "s3", minio.PACKAGE, minio.prepare),
)
# Real terminals have a broker of their own, so this one runs only with simulated ones.
BROKER = Store("mosquitto", "Mosquitto", "mqtt", mosquitto.PACKAGE, mosquitto.prepare)


@dataclass(frozen=True)
class RunningStores:
    # The `DATADOWNLOAD_*` variables for these stores.
    settings: Mapping[str, str] = field(repr=False)
    signing_secret: str = field(repr=False)
    # By the store's name.
    children: Mapping[str, Child]

    @property
    def environment(self) -> dict[str, str]:
        return {**self.settings, "DATADOWNLOAD_SECRET": self.signing_secret}


def stores_missing_from(settings: Settings) -> list[Store]:
    return [store for store in STORES if getattr(settings, store.setting) is None]


async def install_stores(stores: Collection[Store] = (*STORES, BROKER)) -> None:
    await conda.install(*(store.package for store in stores))


async def start_stores(
    directory: DataDirectory, supervisor: Supervisor, stores: Collection[Store]
) -> RunningStores:
    await install_stores(stores)
    if stores:
        report(f"Starting {', '.join(store.title for store in stores)}")
    servers = [await store.prepare(directory, supervisor) for store in stores]
    children = await supervisor.start(*(server.program for server in servers))
    settings = {name: value for server in servers for name, value in server.settings.items()}
    return RunningStores(settings, directory.credential("secret"), children)


@asynccontextmanager
async def running_stores(
    data_dir: Path, stores: Collection[Store] = STORES
) -> AsyncIterator[RunningStores]:
    """One that dies is restarted while the event loop runs."""
    with claim(data_dir) as directory:
        async with supervising(directory.path) as supervisor:
            yield await start_stores(directory, supervisor, stores)
