"""Rounds of fetching: one lease on a document, from Prepare to Commit or Abort."""

from collections.abc import AsyncIterator, Sequence
from functools import partial

from datadownload import v1
from datadownload.errors import Aborted, FailedPrecondition, InvalidArgument
from datadownload.v1 import stubs
from datadownload_services.file_request import decisions
from datadownload_services.kinds import identity
from datadownload_services.runtime.background import attempt, renewing
from datadownload_services.runtime.observe import metrics
from datadownload_services.runtime.stores.leases import ExclusiveLeases, Held, Taken
from datadownload_services.runtime.work.signals import Signals

RELEASED = "lease-released"


class Rounds:
    def __init__(
        self, documents: stubs.DocumentService, leases: ExclusiveLeases, signals: Signals
    ) -> None:
        self._documents = documents
        self._leases = leases
        self._signals = signals

    async def prepare(self, requests: Sequence[v1.PrepareRequest]) -> list[v1.PrepareResponse]:
        find = v1.BatchFindRequest(units=[request.unit for request in requests])
        documents = (await self._documents.batch_find(find)).documents
        replies = {
            n: _ready(document)
            for n, document in enumerate(documents)
            if decisions.is_ready(document, requests[n])
        }
        wanted = [n for n in range(len(requests)) if n not in replies]
        names = [_lease_name(documents[n]) for n in wanted]
        outcomes = await self._leases.acquire(names) if wanted else []
        held: dict[int, Held] = {}
        for n, outcome in zip(wanted, outcomes, strict=True):
            if isinstance(outcome, Taken):
                replies[n] = _deferred(requests[n], documents[n], outcome.round_id)
            else:
                held[n] = outcome
        if held:
            granted = await self._grant([requests[n] for n in held], list(held.values()))
            replies.update(zip(held, granted, strict=True))
        for reply in replies.values():
            metrics.PREPARES.labels(reply.WhichOneof("decision")).inc()
        return [replies[n] for n in range(len(requests))]

    async def _grant(
        self, requests: Sequence[v1.PrepareRequest], leases: Sequence[Held]
    ) -> list[v1.PrepareResponse]:
        granted: dict[int, Held] = {}
        replies = []
        try:
            begin = v1.BeginRoundsRequest(units=[request.unit for request in requests])
            rounds = (await self._documents.begin_rounds(begin)).rounds
            for n, (request, lease, begun) in enumerate(zip(requests, leases, rounds, strict=True)):
                # Another holder may have committed between the first look and the lease.
                if decisions.is_ready(begun.document, request):
                    replies.append(_ready(begun.document))
                else:
                    granted[n] = Held(lease.name, lease.token, begun.id)
                    replies.append(self._fetch(granted[n], revising=begun.revising))
        finally:
            for n, lease in enumerate(leases):
                if n not in granted:
                    await self.release(lease)
        still_held = await self._leases.renew(list(granted.values()))
        for n, held in zip(granted, still_held, strict=True):
            # Its commit would be refused, so the upstream is spared the request.
            if not held:
                replies[n] = _deferred(requests[n], rounds[n].document, 0)
        return replies

    def _fetch(self, lease: Held, *, revising: bool) -> v1.PrepareResponse:
        message = v1.Lease(
            document_id=lease.name, token=lease.token, round_id=lease.round_id, revising=revising
        )
        message.ttl.FromMilliseconds(int(self._leases.ttl * 1000))
        return v1.PrepareResponse(round_id=lease.round_id, fetch=message)

    async def renew(self, leases: Sequence[Held]) -> None:
        await self._leases.renew(leases)

    async def commit(
        self, first: v1.CommitRequest, rest: AsyncIterator[v1.CommitRequest]
    ) -> v1.Document:
        header, lease = first.header, held_as(first.header.lease)
        # Rounds are numbered for each document, so the fence alone would not notice this.
        if identity.document_id(identity.request_key(header.unit)) != lease.name:
            raise InvalidArgument.of("header.lease", "is for another document than the unit")
        if await self._leases.renew([lease]) != [True]:
            raise Aborted("the lease ran out or passed to another fetch", reason="LEASE_LOST")

        async def requests() -> AsyncIterator[v1.PutRequest]:
            yield v1.PutRequest(
                header=v1.PutHeader(
                    unit=header.unit,
                    round_id=lease.round_id,
                    summary=header.summary,
                    rules=header.rules,
                ),
                part=first.part if first.HasField("part") else None,
            )
            async for request in rest:
                yield v1.PutRequest(part=request.part)

        document = await self._documents.put(requests())
        if not header.keep_lease:
            await self.release(lease)
        return document

    async def release(self, lease: Held) -> None:
        """If this fails, the lease runs out by itself."""

        async def release() -> None:
            if await self._leases.release(lease):
                await self._signals.send(RELEASED, lease.name)

        await attempt(release)

    async def remove(self, document_id: str) -> None:
        document = await self._documents.stat(v1.StatRequest(document_id=document_id))
        [lease] = await self._leases.acquire([_lease_name(document)])
        if isinstance(lease, Taken):
            raise FailedPrecondition(
                "the document is being fetched; try again when that has ended",
                reason="FETCH_IN_PROGRESS",
            )
        try:
            async with renewing(self._leases.ttl, partial(self._leases.renew, [lease])):
                await self._documents.delete(v1.DeleteRequest(document_id=document_id))
        finally:
            await self.release(lease)


def held_as(lease: v1.Lease) -> Held:
    return Held(lease.document_id, lease.token, lease.round_id)


def _lease_name(document: v1.Document) -> str:
    """All revisions of a day share one lease."""
    return identity.document_id(document.request_key)


def _ready(document: v1.Document) -> v1.PrepareResponse:
    return v1.PrepareResponse(round_id=document.round_id, ready=document)


def _deferred(
    request: v1.PrepareRequest, document: v1.Document, holders_round: int
) -> v1.PrepareResponse:
    reply = v1.PrepareResponse(round_id=decisions.round_to_await(document, holders_round))
    reply.deferred.retry_after.FromTimedelta(decisions.retry_after(request.deferrals))
    return reply
