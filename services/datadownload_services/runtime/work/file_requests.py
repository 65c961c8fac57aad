"""A worker's side of FileRequestService: batched calls, and leases that renew themselves."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from functools import partial

from datadownload import v1
from datadownload.backoff import Backoff
from datadownload.errors import TRANSIENT, ApiError
from datadownload.v1 import stubs
from datadownload_services.runtime.background import attempt
from datadownload_services.runtime.batcher import Batcher
from datadownload_services.runtime.keeper import Keeper
from datadownload_services.runtime.objects.spool import Spool
from datadownload_services.runtime.rpc.results import outcome_of
from datadownload_services.runtime.threads import from_thread
from datadownload_services.runtime.work.turns import Turns

# Waiting out a restart costs less than asking the upstream again.
_COMMIT_BACKOFF, _COMMIT_RETRIES = Backoff(0.25), 6
# A batch of commits ends with the body that takes it past this.
_BATCH_BYTES = 2 * 1024 * 1024
# What a commit weighs beside its body, so that a batch has at most 256.
_COMMIT_BYTES = _BATCH_BYTES // 256
# The services judge one batch while PostgreSQL stores the other.
_BATCHES_AT_ONCE = 2
# An open stream holds megabytes at the services, so other large bodies wait in their spools.
_LARGE_STREAMS = 2

_Commit = tuple[v1.CommitHeader, Spool]


class FileRequests:
    """Each of its batches first waits for `pause`."""

    def __init__(
        self, service: stubs.FileRequestService, pause: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        self.service = service
        self.prepare = Batcher[v1.PrepareRequest, v1.PrepareResponse](
            self._prepare_all, pause=pause
        )
        self.commit_with_others = Batcher[_Commit, v1.Document](
            self._commit_all,
            _BATCH_BYTES,
            lambda commit: commit[1].size + _COMMIT_BYTES,
            pause,
            _BATCHES_AT_ONCE,
        )
        self._keeper = Keeper(self._renew_all, lambda held: held.free())
        self._large_streams = Turns(_LARGE_STREAMS)

    @asynccontextmanager
    async def hold(
        self, lease: v1.Lease, unit: v1.Unit, rules: v1.DayRules | None = None
    ) -> AsyncIterator["HeldLease"]:
        held = HeldLease(self, lease, unit, rules)
        async with self._keeper.holding(held, lease.ttl.ToMilliseconds() / 1000):
            yield held

    async def commit_alone(self, header: v1.CommitHeader, body: Spool) -> v1.Document:
        async with self._large_streams.taken() if body.is_large else nullcontext():
            return await self.service.commit(_stream(header, body))

    async def _prepare_all(self, requests: list[v1.PrepareRequest]) -> Sequence[v1.PrepareResponse]:
        reply = await self.service.batch_prepare(v1.BatchPrepareRequest(requests=requests))
        return reply.responses

    async def _commit_all(self, commits: list[_Commit]) -> list[v1.Document | ApiError]:
        request = v1.BatchCommitRequest()
        for header, body in commits:
            request.commits.add(header=header, parts=body.messages())
        return list(map(outcome_of, (await self.service.batch_commit(request)).results))

    async def _renew_all(self, held: list["HeldLease"]) -> None:
        await self.service.renew_leases(v1.RenewLeasesRequest(leases=[each.lease for each in held]))


class HeldLease:
    def __init__(
        self, requests: FileRequests, lease: v1.Lease, unit: v1.Unit, rules: v1.DayRules | None
    ) -> None:
        self.lease = lease
        self.unit = unit
        # As the latest commit has left it.
        self.document = v1.Document()
        self._rules = rules
        self._requests = requests
        self._freed = False
        # Commits of one document would only conflict.
        self._committing = asyncio.Lock()

    async def commit(
        self, body: Spool, *, keep: bool = False, has_rows: bool = False
    ) -> v1.Document:
        """Small bodies of rows share their calls. Any other is streamed by itself."""
        header = v1.CommitHeader(
            lease=self.lease,
            unit=self.unit,
            summary=body.digest.summary,
            keep_lease=keep,
            rules=self._rules,
        )
        delays = _COMMIT_BACKOFF.delays(_COMMIT_RETRIES)
        while True:
            try:
                async with self._committing:
                    if has_rows and not body.is_large:
                        self.document = await self._requests.commit_with_others((header, body))
                    else:
                        self.document = await self._requests.commit_alone(header, body)
            except TRANSIENT:
                if (delay := next(delays, None)) is None:
                    raise
                await asyncio.sleep(delay)
            else:
                self._freed = not keep
                return self.document

    async def free(self) -> None:
        if not self._freed:
            self._freed = True
            await attempt(partial(self._requests.service.abort, v1.AbortRequest(lease=self.lease)))


async def _stream(header: v1.CommitHeader, body: Spool) -> AsyncIterator[v1.CommitRequest]:
    parts = from_thread(body.messages())
    yield v1.CommitRequest(header=header, part=await anext(parts, None))
    async for part in parts:
        yield v1.CommitRequest(part=part)
