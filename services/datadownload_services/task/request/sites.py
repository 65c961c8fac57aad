"""Finds sites at the source, through a short-lived cache of those that are valid."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta

from pymongo import ReplaceOne

from datadownload import v1
from datadownload_services.runtime import logical_paths
from datadownload_services.runtime.background import cancel_all
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.stores.mongo import Collection, find
from datadownload_services.sources.registry import AnySource
from datadownload_services.sources.site_file import SiteFile
from datadownload_services.sources.source import SourceError
from datadownload_services.task.problems import source_problem
from datadownload_services.task.states import Problem

STAGE = "site-validation"
# Few enough that a long list of sites does not crowd fetches out of the source's request slots.
_AT_ONCE = 16

Answer = v1.PlanSite | Problem


class Sites:
    def __init__(
        self, source: AnySource | SiteFile, cache: Collection, clock: Clock, cache_ttl: float
    ) -> None:
        self._source = source
        self._cache = cache
        self._clock = clock
        self._cache_ttl = timedelta(seconds=cache_ttl)

    async def look_up(
        self, serials: Sequence[str], timeout: float | None = None
    ) -> dict[str, Answer]:
        """In the order of `serials`, without those that had no answer within `timeout`."""
        identity = self._source.identity
        ids = {_cache_id(identity, serial): serial for serial in serials}
        fresh = {"_id": {"$in": list(ids)}, "expires_at": {"$gt": self._clock()}}
        answers: dict[str, Answer] = {
            ids[cached["_id"]]: v1.PlanSite.FromString(cached["site"])
            for cached in await find(self._cache, fresh)
        }
        missing = [serial for serial in serials if serial not in answers]
        queue = iter(missing)

        async def ask_in_turn() -> None:
            for serial in queue:
                answers[serial] = await self._ask(serial)

        askers = [asyncio.create_task(ask_in_turn()) for _ in missing[:_AT_ONCE]]
        try:
            if askers:
                for asker in (await asyncio.wait(askers, timeout=timeout))[0]:
                    asker.result()
        finally:
            await cancel_all(askers)
        await self._remember(identity, [answers.get(serial) for serial in missing])
        return {serial: answers[serial] for serial in serials if serial in answers}

    async def _ask(self, serial: str) -> Answer:
        try:
            site = await self._source.site(serial)
        except SourceError as error:
            return source_problem(error, STAGE)
        if site is None:
            return Problem("unknown_site", STAGE, f"the upstream knows no site {serial}")
        if site.zone is None:
            return Problem("no_zone", STAGE, f"{serial} has neither a time zone nor an offset")
        return v1.PlanSite(serial=serial, zone=site.zone, devices=site.devices)

    async def _remember(
        self, identity: v1.SourceIdentity, answers: Sequence[Answer | None]
    ) -> None:
        expires_at = self._clock() + self._cache_ttl
        writes = [
            ReplaceOne(
                {"_id": _cache_id(identity, site.serial)},
                {"site": site.SerializeToString(), "expires_at": expires_at},
                upsert=True,
            )
            for site in answers
            if isinstance(site, v1.PlanSite)
        ]
        if writes:
            await self._cache.bulk_write(writes, ordered=False)


def _cache_id(identity: v1.SourceIdentity, serial: str) -> str:
    return logical_paths.join(identity.name, identity.revision, serial)
