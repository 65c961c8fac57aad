"""The connections that the roles of one process share, each opened when first needed."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import partial
from typing import Any, TypeVar, get_args

import grpc
from pymongo import IndexModel
from redis.asyncio import Redis

from datadownload.grpc_transport import open_channel
from datadownload_services.runtime.background import Step, every, forever, running
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.objects.ledger import LEDGER_INDEX, Ledger
from datadownload_services.runtime.objects.s3 import ObjectStore, connect_s3
from datadownload_services.runtime.rpc.access import Gatekeeper
from datadownload_services.runtime.rpc.peers import Peers
from datadownload_services.runtime.rpc.tls import channel_credentials
from datadownload_services.runtime.rpc.tokens import Signer
from datadownload_services.runtime.settings import ServiceName, Settings, required
from datadownload_services.runtime.stores.leases import ReaderLeases
from datadownload_services.runtime.stores.mongo import Mongo, connect_mongo
from datadownload_services.runtime.stores.postgres import Pool, connect_postgres
from datadownload_services.runtime.stores.redis import connect_redis
from datadownload_services.runtime.work.queue import Queue, connect_queue
from datadownload_services.runtime.work.signals import Signals

T = TypeVar("T")


class Process:
    """Only the `wiring` modules see this. Everything else gets its dependencies one by one."""

    def __init__(self, settings: Settings, clock: Clock, exits: AsyncExitStack) -> None:
        self.settings = settings
        self.clock = clock
        self.exits = exits
        self.sweeps: list[Step] = []
        # Each sets gauges, for a scrape.
        self.measures: list[Step] = []
        # For each store in use, a step that raises while it is away.
        self.probes: dict[str, Step] = {}
        self._shared: dict[str, Any] = {}
        targets = {name: settings.grpc.target(name) for name in get_args(ServiceName)}
        credentials = channel_credentials(settings.grpc.tls)
        # One each even at one address, so that no token check queues behind a large upload.
        self.channels: dict[ServiceName, grpc.aio.Channel] = {
            name: open_channel(target, credentials, settings.grpc.server_name)
            for name, target in targets.items()
        }
        for channel in self.channels.values():
            exits.push_async_callback(channel.close, None)

    @property
    def signer(self) -> Signer:
        return Signer(required(self.settings.secret, "secret"), self.settings.accounts.link_ttl)

    def peers(self, caller: str, *, bulk: bool = False) -> Peers:
        return Peers(caller, self.channels, self.signer, bulk=bulk)

    def gatekeeper(self, service: ServiceName) -> Gatekeeper:
        return Gatekeeper(self.signer, self.peers(service).holders)

    async def mongo(self) -> Mongo:
        url = required(self.settings.mongodb_url, "mongodb_url")

        async def connect() -> Mongo:
            mongo = await self.exits.enter_async_context(connect_mongo(url))
            await mongo.note_format()
            self.probes["mongodb"] = mongo.ping
            # Soon enough that a renewal which waits for one of their locks is still in time.
            limit = self.settings.work.lease_ttl / 3
            ending = every(limit / 2, partial(mongo.end_stalled_transactions, limit))
            await self.exits.enter_async_context(running(ending))
            return mongo

        return await self.once("mongo", connect)

    async def postgres(self) -> Pool:
        url = required(self.settings.postgres_url, "postgres_url")
        pool = await self._connect("postgres", lambda: connect_postgres(url))
        self.probes["postgres"] = lambda: pool.execute("SELECT 1")
        return pool

    async def redis(self) -> Redis:
        url = required(self.settings.redis_url, "redis_url")
        redis = await self._connect("redis", lambda: connect_redis(url))
        self.probes["redis"] = redis.ping
        return redis

    async def objects(self) -> ObjectStore:
        store = await self._connect("s3", lambda: connect_s3(self.settings.s3))
        self.probes["s3"] = store.ping
        return store

    async def queue(self, name: str) -> Queue:
        url = required(self.settings.redis_url, "redis_url")
        return await self._connect(f"queue {name}", lambda: connect_queue(url, name))

    async def signals(self) -> Signals:
        async def subscribe() -> Signals:
            signals = Signals(await self.redis())
            await self.exits.enter_async_context(running(forever(signals.receive)))
            return signals

        return await self.once("signals", subscribe)

    async def ledger(self, collection: str, prefix: str, *indexes: IndexModel) -> Ledger:
        ttl = self.settings.work.lease_ttl
        return Ledger(
            await (await self.mongo()).collection(collection, LEDGER_INDEX, *indexes),
            await self.objects(),
            ReaderLeases(await self.redis(), ttl),
            self.clock,
            prefix=prefix,
            lease_ttl=ttl,
            grace=self.settings.work.delete_grace,
        )

    def sweeping(self) -> AbstractAsyncContextManager[None]:
        interval = self.settings.work.sweep_interval
        return running(*(every(interval, sweep) for sweep in self.sweeps))

    async def once(self, name: str, make: Callable[[], Awaitable[T]]) -> T:
        if name not in self._shared:
            self._shared[name] = await make()
        shared: T = self._shared[name]
        return shared

    async def _connect(self, name: str, connect: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        return await self.once(name, lambda: self.exits.enter_async_context(connect()))
