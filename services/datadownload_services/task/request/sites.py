"""Finds sites at the source, through a short-lived cache of those that are valid."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from datadownload import v1
from datadownload_services.runtime.background import side_by_side
from datadownload_services.sources.errors import SourceError
from datadownload_services.sources.registry import AnySource
from datadownload_services.sources.site_file import SiteFile
from datadownload_services.task.problems import source_problem
from datadownload_services.task.records import Problem
from datadownload_services.task.store.site_cache import SiteCache

STAGE = "site-validation"
# Few enough that a long list of sites does not crowd fetches out of the source's request slots.
_AT_ONCE = 16

Answer = v1.PlanSite | Problem


class Sites:
    def __init__(self, source: AnySource | SiteFile, cache: SiteCache) -> None:
        self._source = source
        self._cache = cache

    async def look_up(
        self, serials: Sequence[str], timeout: float | None = None
    ) -> dict[str, Answer]:
        """In the order of `serials`, without those that had no answer within `timeout`."""
        answers: dict[str, Answer] = {site.serial: site for site in await self._cache.find(serials)}
        missing = [serial for serial in serials if serial not in answers]

        async def ask(serial: str) -> None:
            answers[serial] = await self._ask(serial)

        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await side_by_side(ask, missing, _AT_ONCE)
        asked = map(answers.get, missing)
        await self._cache.keep([site for site in asked if isinstance(site, v1.PlanSite)])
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
