"""Answers what is asked about the fleet's sites."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import aclosing, suppress
from contextvars import Context
from dataclasses import replace

from datadownload import v1
from datadownload.errors import FailedPrecondition, Unavailable
from datadownload.side_by_side import cancel_all
from datadownload.v1 import stubs
from datadownload_services.runtime.clock import Clock, timestamp
from datadownload_services.runtime.ids import new_token
from datadownload_services.runtime.lengths import check_length
from datadownload_services.runtime.reach import reaches_site
from datadownload_services.runtime.rpc.paging import Page, check_batch
from datadownload_services.sources.errors import Held, Invalid, SourceError
from datadownload_services.task.editions import FleetState
from datadownload_services.task.fleet.refreshing import Refreshing
from datadownload_services.task.fleet.shares import Share
from datadownload_services.task.store.fleet import FleetStore

_MAX_SEARCH = 256
# How long a call waits for the catalogue to be made, which then goes on without it.
_PATIENCE = 10.0
_MAX_GROUP_SITES = 250_000
_LONGEST_RETRY_WAIT = 60


class SiteCatalogue:
    """Without `refreshing`, nothing lists the sites."""

    def __init__(
        self,
        store: FleetStore,
        refreshing: Refreshing | None,
        documents: stubs.DocumentService,
        clock: Clock,
    ) -> None:
        self._store = store
        self._refreshing = refreshing
        self._documents = documents
        self._clock = clock
        self._making: asyncio.Task[None] | None = None

    async def close(self) -> None:
        await cancel_all(filter(None, [self._making]))

    async def keep_current(self) -> None:
        """The sweep. Whoever asks for sites is told of a file that cannot be used."""
        if self._refreshing:
            await self._refreshing.read_list_if_due()
            with suppress(SourceError):
                await self._current()

    async def entries(
        self, serials: Iterable[str], user: v1.User
    ) -> tuple[dict[str, v1.Site], SourceError | None]:
        """Those that it has for the user, and why it may lack others. Raises SourceError."""
        if not self._refreshing:
            return {}, None
        try:
            state = await self._current()
        except Invalid as error:
            raise Invalid(_told(str(error), user), retryable=error.retryable) from None
        assert state.current
        reached = [serial for serial in serials if reaches_site(user, serial)]
        found, failure = await self._store.find(state.current.name, reached), None
        if why := self._why_unlisted(state):
            reason = f"the sites cannot be listed: {_told(why, user)}"
            left = ((state.list_due_at or self._clock()) - self._clock()).total_seconds()
            soon = min(left, _LONGEST_RETRY_WAIT)
            failure = (
                Held(state.list_hold, reason, left)
                if state.list_hold
                else SourceError(reason, retry_after=soon)
            )
        return found, failure

    async def serials_in(
        self, groups: Sequence[str], user: v1.User, *, all_sites: bool
    ) -> list[str]:
        """Only from a catalogue that could be read, or a task would quietly lack sites."""
        if not (groups or all_sites):
            return []
        check_batch("groups", groups)
        state, problem = await self._as_far_as_known()
        if not state.current or (problem := problem or self._why_unlisted(state)):
            raise FailedPrecondition(f"the sites cannot be listed: {_told(problem, user)}").because(
                "SITES_NOT_LISTED"
            )
        share = Share(self._store, state.current, user)
        await share.check_groups(groups, "groups")
        runs = share.matching(() if all_sites else groups)
        if not (serials := [site.serial async for run in runs for site in run]):
            raise FailedPrecondition("the catalogue has no site").because("NO_SITES")
        return serials

    async def page(
        self, request: v1.ListSitesRequest | v1.ListDataSitesRequest, user: v1.User
    ) -> v1.ListSitesResponse:
        check_length("search", request.search, _MAX_SEARCH)
        page, groups = Page.of(request), [request.group] if request.group else []
        state, problem = await self._as_far_as_known()
        if not state.current or (not state.current.site_count and state.list_error):
            why = _told(problem or state.list_error, user)
            raise FailedPrecondition(f"the sites cannot be listed: {why}").because(
                "SITES_NOT_LISTED"
            )
        share = Share(self._store, state.current, user)
        await share.check_groups(groups, "group")
        found: list[v1.Site] = []
        async with aclosing(share.matching(groups, request.search, page.cursor)) as runs:
            while len(found) < page.probe and (run := await anext(runs, None)) is not None:
                found += run
        sites, token = page.cut(found, lambda site: site.serial)
        asked = v1.GetLastDatesRequest(sites=[site.serial for site in sites])
        dates = (await self._documents.get_last_dates(asked)).dates
        for site in sites:
            site.last_date = dates.get(site.serial, "")
        return v1.ListSitesResponse(sites=sites, next_page_token=token)

    async def summary(self, user: v1.User) -> v1.Fleet:
        state, problem = await self._as_far_as_known()
        assert self._refreshing
        problem = problem or (state.list_error if self._refreshing.list_origin else "")
        fleet = v1.Fleet(refreshing=self._refreshing.is_list_due(state), error=_told(problem, user))
        if state.current:
            edition = await Share(self._store, state.current, user).counted()
            groups = (v1.SiteGroup(**vars(group)) for group in edition.groups)
            made = timestamp(edition.made_at)
            fleet.MergeFrom(
                v1.Fleet(site_count=edition.site_count, groups=groups, refresh_time=made)
            )
        return fleet

    async def refresh(self, user: v1.User) -> v1.Fleet:
        state = await self._store.state()
        await self._store.save(state, replace(state, list_due_at=None))
        return await self.summary(user)

    async def devices_of(self, serial: str) -> set[str]:
        edition = (await self._store.state()).current
        found = await self._store.find(edition.name, [serial]) if edition else {}
        return {device.serial for site in found.values() for device in site.devices}

    async def leave_out(self, serial: str) -> bool:
        return await self._refreshing.leave_out(serial) if self._refreshing else False

    async def read_all_again(self) -> None:
        state = await self._store.state()
        await self._store.save(state, replace(state, list_due_at=None, lifted=new_token()))

    async def group_sites(self, request: v1.GetGroupSitesRequest) -> v1.GroupSites:
        edition = (await self._as_far_as_known())[0].current if self._refreshing else None
        reply = v1.GroupSites(etag=edition.name if edition else "none")
        if not edition or request.if_none_match == reply.etag:
            return reply
        wanted = set(request.groups)
        if sum(g.site_count for g in edition.groups if g.name in wanted) > _MAX_GROUP_SITES:
            raise FailedPrecondition(
                f"a user's groups may have at most {_MAX_GROUP_SITES:,} sites together"
            )
        async for run in self._store.matching(edition.name, request.groups):
            for site in run:
                for group in wanted.intersection(site.groups):
                    reply.groups[group].serials.append(site.serial)
        return reply

    def _why_unlisted(self, state: FleetState) -> str:
        """Empty unless the source's list has never been read under its present settings."""
        origin = self._refreshing.list_origin if self._refreshing else ""
        return (
            state.list_error
            if origin and not (state.listed and state.listed.origin == origin)
            else ""
        )

    async def _as_far_as_known(self) -> tuple[FleetState, str]:
        """With the reason, if the file cannot be used as it is now."""
        if not self._refreshing:
            advice = "an operator sets sites.file, or a source's site_list"
            raise FailedPrecondition(f"nothing lists the sites; {advice}", reason="NO_SITE_LIST")
        try:
            async with asyncio.timeout(_PATIENCE):
                return await self._current(), ""
        except SourceError as error:
            return await self._store.state(), str(error)
        except TimeoutError:
            raise Unavailable("the catalogue of sites is being loaded; try again shortly").because(
                "SITES_LOADING"
            ) from None

    async def _current(self) -> FleetState:
        refreshing = self._refreshing
        assert refreshing
        while True:
            state = await self._store.state()
            is_asked = refreshing.list_origin in ("", state.list_origin)
            if (
                is_asked
                and state.current
                and state.current.origin == await refreshing.origin(state)
            ):
                return state
            if not self._making or self._making.done():
                self._making = asyncio.create_task(
                    self._make(with_list=not is_asked), context=Context()
                )
                self._making.add_done_callback(lambda it: it.cancelled() or it.exception())
            await asyncio.shield(self._making)

    async def _make(self, *, with_list: bool) -> None:
        assert self._refreshing
        if with_list:
            await self._refreshing.read_list_if_due()
        await self._refreshing.combine_if_changed()


def _told(problem: str, user: v1.User) -> str:
    """It may name any site."""
    return "an admin can see what is wrong" if problem and user.reach.some_sites else problem
