"""Finds sites at the source, through a short-lived cache of those that are valid."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta

from pymongo import ReplaceOne

from datadownload import v1
from datadownload_services.runtime import logical_paths
from datadownload_services.runtime.background import cancel_all
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.mongo import Collection, find
from datadownload_services.sources.source import Source, SourceError
from datadownload_services.task.states import Problem

STAGE = "site-validation"
# Few enough that a long list of sites does not crowd fetches out of the source's request slots.
_AT_ONCE = 16

Answer = v1.PlanSite | Problem


class Sites:
    def __init__(self, source: Source, cache: Collection, clock: Clock, cache_ttl: float) -> None:
        self._source = source
        self._cache = cache
        self._clock = clock
        self._cache_ttl = timedelta(seconds=cache_ttl)

    async def look_up(
        self, serials: Sequence[str], timeout: float | None = None
    ) -> dict[str, Answer]:
        """In the order of `serials`, without those that had no answer within `timeout`."""
        ids = {self._cache_id(serial): serial for serial in serials}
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
        await self._remember([answers.get(serial) for serial in missing])
        return {serial: answers[serial] for serial in serials if serial in answers}

    async def _ask(self, serial: str) -> Answer:
        try:
            site = await self._source.site(serial)
        except SourceError as error:
            return Problem(error.outcome, STAGE, str(error), error.retryable, error.retry_after)
        if site is None:
            return Problem("unknown_site", STAGE, f"the upstream knows no site {serial}")
        if site.zone is None:
            return Problem("no_zone", STAGE, f"{serial} has neither a time zone nor an offset")
        return v1.PlanSite(serial=serial, zone=site.zone, devices=site.devices)

    async def _remember(self, answers: Sequence[Answer | None]) -> None:
        expires_at = self._clock() + self._cache_ttl
        writes = [
            ReplaceOne(
                {"_id": self._cache_id(site.serial)},
                {"site": site.SerializeToString(), "expires_at": expires_at},
                upsert=True,
            )
            for site in answers
            if isinstance(site, v1.PlanSite)
        ]
        if writes:
            await self._cache.bulk_write(writes, ordered=False)

    def _cache_id(self, serial: str) -> str:
        identity = self._source.identity
        return logical_paths.join(identity.name, identity.revision, serial)
