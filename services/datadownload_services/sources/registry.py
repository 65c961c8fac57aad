"""The sources that the settings name."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from redis.asyncio import Redis

from datadownload_services.kinds.kind import Kind
from datadownload_services.kinds.registry import Kinds
from datadownload_services.runtime.settings import Settings, StartupError
from datadownload_services.sources.http import HttpSource
from datadownload_services.sources.http_client import connect_http
from datadownload_services.sources.source import Source
from datadownload_services.sources.throttle import Throttle


@dataclass(frozen=True)
class Sources:
    of_sites: Source
    by_name: Mapping[str, Source]

    def of(self, kind: Kind) -> Source:
        return self.by_name[kind.source]


@asynccontextmanager
async def connect_sources(settings: Settings, kinds: Kinds, redis: Redis) -> AsyncIterator[Sources]:
    if missing := {settings.source, *(kind.source for kind in kinds)} - settings.sources.keys():
        raise StartupError(f"the setting sources.{min(missing)}.url is missing")
    async with AsyncExitStack() as exits:
        sources: dict[str, Source] = {}
        for name, chosen in settings.sources.items():
            throttle = Throttle(
                redis,
                name,
                slots=chosen.max_concurrent_requests,
                per_second=chosen.max_requests_per_second,
                ttl=settings.work.lease_ttl,
            )
            client = await exits.enter_async_context(connect_http(name, chosen, throttle))
            sources[name] = HttpSource(name, chosen, client)
        yield Sources(sources[settings.source], sources)
