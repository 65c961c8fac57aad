"""A worker's side of FileRequestService: batched calls, and leases that renew themselves."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from datadownload import v1
from datadownload.errors import TRANSIENT
from datadownload.v1 import stubs
from datadownload_services.runtime.background import attempt, renewing
from datadownload_services.runtime.batcher import Batcher
from datadownload_services.runtime.objects.spool import Spool
from datadownload_services.runtime.threads import from_thread

# Waiting out a restart costs less than asking the upstream again.
_COMMIT_RETRY_DELAYS = (0.2, 0.5, 1, 2, 4, 8)


class HeldLease:
    def __init__(
        self,
        service: stubs.FileRequestService,
        lease: v1.Lease,
        unit: v1.Unit,
        rules: v1.DayRules | None,
    ) -> None:
        self.unit = unit
        self.is_revising = lease.revising
        self._rules = rules
        self._service = service
        self._lease = lease
        self._freed = False

    async def commit(self, body: Spool, *, keep: bool = False) -> v1.Document:
        header = v1.CommitHeader(
            lease=self._lease,
            unit=self.unit,
            summary=body.digest.summary,
            keep_lease=keep,
            rules=self._rules,
        )
        delays = iter(_COMMIT_RETRY_DELAYS)
        while True:
            try:
                document = await self._service.commit(_requests(header, body))
            except TRANSIENT:
                if (delay := next(delays, None)) is None:
                    raise
                await asyncio.sleep(delay)
            else:
                self._freed = not keep
                return document

    async def free(self) -> None:
        if not self._freed:
            self._freed = True
            await attempt(partial(self._service.abort, v1.AbortRequest(lease=self._lease)))


async def _requests(header: v1.CommitHeader, body: Spool) -> AsyncIterator[v1.CommitRequest]:
    parts = from_thread(body.parts())
    yield v1.CommitRequest(header=header, part=await anext(parts, None))
    async for part in parts:
        yield v1.CommitRequest(part=part)


class FileRequests:
    def __init__(self, service: stubs.FileRequestService) -> None:
        self._service = service
        self.prepare = Batcher(self._prepare_all)
        self._renew = Batcher(self._renew_all)

    @asynccontextmanager
    async def hold(
        self, lease: v1.Lease, unit: v1.Unit, rules: v1.DayRules | None = None
    ) -> AsyncIterator[HeldLease]:
        held = HeldLease(self._service, lease, unit, rules)
        try:
            async with renewing(lease.ttl.ToMilliseconds() / 1000, partial(self._renew, lease)):
                yield held
        finally:
            await held.free()

    async def _prepare_all(self, requests: list[v1.PrepareRequest]) -> Sequence[v1.PrepareResponse]:
        reply = await self._service.batch_prepare(v1.BatchPrepareRequest(requests=requests))
        return reply.responses

    async def _renew_all(self, leases: list[v1.Lease]) -> list[None]:
        await self._service.renew_leases(v1.RenewLeasesRequest(leases=leases))
        return [None] * len(leases)
