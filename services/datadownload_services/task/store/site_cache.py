"""The valid sites that a source has lately named."""

from collections.abc import Sequence
from datetime import timedelta

from pymongo import ReplaceOne

from datadownload import v1
from datadownload_services.runtime import logical_paths
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.stores.queries import find
from datadownload_services.task.store.schema import Schema


class SiteCache:
    def __init__(self, schema: Schema, source: v1.SourceIdentity, clock: Clock, ttl: float) -> None:
        self._cache = schema.site_cache
        self._source = source
        self._clock = clock
        self._ttl = timedelta(seconds=ttl)

    async def find(self, serials: Sequence[str]) -> list[v1.PlanSite]:
        fresh = {"_id": {"$in": list(map(self._id, serials))}, "expires_at": {"$gt": self._clock()}}
        return [v1.PlanSite.FromString(each["site"]) for each in await find(self._cache, fresh)]

    async def keep(self, sites: Sequence[v1.PlanSite]) -> None:
        expires_at = self._clock() + self._ttl
        writes = [
            ReplaceOne(
                {"_id": self._id(site.serial)},
                {"site": site.SerializeToString(), "expires_at": expires_at},
                upsert=True,
            )
            for site in sites
        ]
        if writes:
            await self._cache.bulk_write(writes, ordered=False)

    def _id(self, serial: str) -> str:
        return logical_paths.join(self._source.name, self._source.revision, serial)
