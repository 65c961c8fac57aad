"""Installs, starts and supervises the stores, for `up` and for tests alike."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from datadownload_services.local import conda
from datadownload_services.local.data_directory import DataDirectory, claim
from datadownload_services.local.progress import report
from datadownload_services.local.servers import Server, minio, mongodb, postgres, redis
from datadownload_services.local.supervisor import Child, Supervisor, supervising
from datadownload_services.runtime.settings import Settings


@dataclass(frozen=True)
class Store:
    title: str
    # The setting that names one to use instead.
    setting: str
    package: conda.Package
    prepare: Callable[[DataDirectory, Supervisor], Awaitable[Server]]


STORES = (
    Store("PostgreSQL", "postgres_url", postgres.PACKAGE, postgres.prepare),
    Store("MongoDB", "mongodb_url", mongodb.PACKAGE, mongodb.prepare),
    Store("Redis", "redis_url", redis.PACKAGE, redis.prepare),
    Store("MinIO", "s3", minio.PACKAGE, minio.prepare),
)


@dataclass(frozen=True)
class RunningStores:
    # The `DATADOWNLOAD_*` variables for these stores, and the signing secret.
    environment: dict[str, str] = field(repr=False)
    # Keyed postgres, mongodb, redis and minio.
    children: Mapping[str, Child]


def stores_missing_from(settings: Settings) -> list[Store]:
    return [store for store in STORES if getattr(settings, store.setting) is None]


async def start_stores(
    directory: DataDirectory, supervisor: Supervisor, stores: Collection[Store]
) -> RunningStores:
    for store in stores:
        await conda.install(store.package)
    if stores:
        report(f"Starting {', '.join(store.title for store in stores)}")
    servers = [await store.prepare(directory, supervisor) for store in stores]
    children = await supervisor.start(*(server.program for server in servers))
    environment = {"DATADOWNLOAD_SECRET": directory.credential("secret")}
    for server in servers:
        environment.update(server.settings)
    return RunningStores(environment, children)


@asynccontextmanager
async def running_stores(data_dir: Path) -> AsyncIterator[RunningStores]:
    """Run all four stores. One that dies is restarted while the event loop runs."""
    with claim(data_dir) as directory:
        async with supervising(directory.path) as supervisor:
            yield await start_stores(directory, supervisor, STORES)
