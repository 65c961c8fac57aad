"""FileRequestService's messages in and out."""

from collections.abc import AsyncGenerator, AsyncIterator

from datadownload import v1
from datadownload.errors import InvalidArgument
from datadownload_services.file_request.rounds import RELEASED, Rounds, held_as
from datadownload_services.runtime.rpc.access import Caller
from datadownload_services.runtime.rpc.paging import check_batch
from datadownload_services.runtime.work.signals import Signals


class FileRequestRpc:
    def __init__(self, rounds: Rounds, signals: Signals) -> None:
        self._rounds = rounds
        self._signals = signals

    async def prepare(self, request: v1.PrepareRequest, _: Caller) -> v1.PrepareResponse:
        return (await self._rounds.prepare([request]))[0]

    async def batch_prepare(
        self, request: v1.BatchPrepareRequest, _: Caller
    ) -> v1.BatchPrepareResponse:
        check_batch("requests", request.requests)
        return v1.BatchPrepareResponse(responses=await self._rounds.prepare(request.requests))

    async def renew_leases(
        self, request: v1.RenewLeasesRequest, _: Caller
    ) -> v1.RenewLeasesResponse:
        await self._rounds.renew([held_as(lease) for lease in request.leases])
        return v1.RenewLeasesResponse()

    async def commit(self, requests: AsyncIterator[v1.CommitRequest], _: Caller) -> v1.Document:
        first = await anext(requests, None)
        if first is None:
            raise InvalidArgument.of("header", "is missing")
        return await self._rounds.commit(first, requests)

    async def batch_commit(
        self, request: v1.BatchCommitRequest, _: Caller
    ) -> v1.BatchCommitResponse:
        check_batch("commits", request.commits)
        return v1.BatchCommitResponse(results=await self._rounds.commit_all(request.commits))

    async def abort(self, request: v1.AbortRequest, _: Caller) -> v1.AbortResponse:
        await self._rounds.release([held_as(request.lease)])
        return v1.AbortResponse()

    async def watch_releases(
        self, request: v1.WatchReleasesRequest, _: Caller
    ) -> AsyncGenerator[v1.WatchReleasesResponse, None]:
        with self._signals.listen(RELEASED) as released:
            while True:
                if document_ids := await released.wait():
                    yield v1.WatchReleasesResponse(document_ids=document_ids)

    async def remove(self, request: v1.RemoveRequest, _: Caller) -> v1.RemoveResponse:
        await self._rounds.remove(request.document_id)
        return v1.RemoveResponse()
