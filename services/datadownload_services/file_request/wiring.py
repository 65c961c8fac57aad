"""Puts FileRequestService together."""

from functools import partial

from datadownload.v1 import stubs
from datadownload_services.file_request.rounds import RELEASED, Rounds
from datadownload_services.file_request.rpc import FileRequestRpc
from datadownload_services.runtime.process import Process
from datadownload_services.runtime.rpc.server import Service
from datadownload_services.runtime.stores.leases import ExclusiveLeases


async def service(process: Process) -> Service:
    redis, signals = await process.redis(), await process.signals()
    leases = ExclusiveLeases(
        redis, "fetch", process.settings.work.lease_ttl, partial(signals.send, RELEASED)
    )
    rounds = Rounds(process.peers("file_request").documents, leases)
    return Service(
        stubs.FileRequestService.DESCRIPTOR,
        FileRequestRpc(rounds, signals),
        process.gatekeeper("file_request"),
        [redis.ping],
    )
