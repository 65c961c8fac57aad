"""Rounds of fetching: one lease on a document, from Prepare to Commit or Abort."""

from collections.abc import AsyncIterator, Sequence
from functools import partial

from datadownload import v1
from datadownload.errors import Aborted, ApiError, FailedPrecondition, InvalidArgument
from datadownload.v1 import stubs
from datadownload_services.file_request import decisions
from datadownload_services.kinds import identity
from datadownload_services.runtime.background import attempt
from datadownload_services.runtime.observe import metrics
from datadownload_services.runtime.rpc.results import result_of
from datadownload_services.runtime.stores.leases import ExclusiveLeases, Held, Taken

RELEASED = "lease-released"


class Rounds:
    def __init__(self, documents: stubs.DocumentService, leases: ExclusiveLeases) -> None:
        self._documents = documents
        self._leases = leases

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
            await self.release([lease for n, lease in enumerate(leases) if n not in granted])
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
        if (refusal := (await self._refusals([first.header]))[0]) is not None:
            raise refusal

        async def requests() -> AsyncIterator[v1.PutRequest]:
            part = first.part if first.HasField("part") else None
            yield v1.PutRequest(header=_put_header(first.header), part=part)
            async for request in rest:
                yield v1.PutRequest(part=request.part)

        document = await self._documents.put(requests())
        await self._end_rounds([first.header])
        return document

    async def commit_all(self, commits: Sequence[v1.WholeCommit]) -> list[v1.WriteResult]:
        refusals = await self._refusals([commit.header for commit in commits])
        request = v1.BatchPutRequest()
        for commit, refusal in zip(commits, refusals, strict=True):
            if refusal is None:
                request.puts.add(header=_put_header(commit.header), parts=commit.parts)
        written = iter((await self._documents.batch_put(request)).results)
        results = [next(written) if each is None else result_of(each) for each in refusals]
        stored = (
            c for c, result in zip(commits, results, strict=True) if result.HasField("document")
        )
        await self._end_rounds([commit.header for commit in stored])
        return results

    async def release(self, leases: Sequence[Held]) -> None:
        """If this fails, the leases run out by themselves."""
        if leases:
            await attempt(partial(self._leases.release, leases))

    async def remove(self, document_id: str) -> None:
        async def refuse() -> None:
            raise FailedPrecondition(
                "the document is being fetched; try again when that has ended",
                reason="FETCH_IN_PROGRESS",
            )

        document = await self._documents.stat(v1.StatRequest(document_id=document_id))
        async with self._leases.held(_lease_name(document), refuse):
            await self._documents.delete(v1.DeleteRequest(document_id=document_id))

    async def _refusals(self, headers: Sequence[v1.CommitHeader]) -> list[ApiError | None]:
        """Renews the leases that are still held."""
        held = await self._leases.renew([held_as(header.lease) for header in headers])
        return list(map(_refusal, headers, held))

    async def _end_rounds(self, headers: Sequence[v1.CommitHeader]) -> None:
        await self.release([held_as(header.lease) for header in headers if not header.keep_lease])


def _refusal(header: v1.CommitHeader, is_held: bool) -> ApiError | None:
    # Rounds are numbered for each document, so the fence alone would not notice this.
    if identity.document_id(identity.request_key(header.unit)) != header.lease.document_id:
        return InvalidArgument.of("header.lease", "is for another document than the unit")
    if not is_held:
        return Aborted("the lease ran out or passed to another fetch", reason="LEASE_LOST")
    return None


def _put_header(header: v1.CommitHeader) -> v1.PutHeader:
    return v1.PutHeader(
        unit=header.unit, round_id=header.lease.round_id, summary=header.summary, rules=header.rules
    )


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
