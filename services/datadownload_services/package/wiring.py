"""Puts PackageService and its worker together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from datadownload.v1 import stubs
from datadownload_services.kinds.registry import load_kinds
from datadownload_services.package.files import PackageFiles
from datadownload_services.package.jobs import Jobs
from datadownload_services.package.lifecycle import Lifecycle
from datadownload_services.package.packages import Packages
from datadownload_services.package.packing import Packing
from datadownload_services.package.rpc import PackageRpc
from datadownload_services.runtime.capacity import Capacity
from datadownload_services.runtime.claims import Claims
from datadownload_services.runtime.ledger import Ledger
from datadownload_services.runtime.outbox import Outbox
from datadownload_services.runtime.process import Process
from datadownload_services.runtime.server import Service
from datadownload_services.runtime.worker import Worker, wake_if_due


async def _stores(process: Process) -> tuple[Packages, Ledger, Outbox]:
    mongo = await process.mongo()
    return (
        await Packages.open(mongo, await process.signals()),
        await process.ledger("PackageUpload", "DataDownloadPackage"),
        await Outbox.open(mongo, "Package", process.peers("package").accounts, process.clock),
    )


async def service(process: Process) -> Service:
    settings, clock, store = process.settings, process.clock, await process.objects()
    packages, objects, outbox = await _stores(process)
    peers, queue = process.peers("package"), await process.queue("packages")
    lifecycle = Lifecycle(
        packages, load_kinds(settings), peers.tasks, peers.documents, objects, outbox, queue, clock
    )
    files = PackageFiles(packages, objects, store, process.signer, outbox, settings.packages, clock)
    process.sweeps += [files.sweep, objects.sweep, outbox.deliver]
    return Service(
        stubs.PackageService.DESCRIPTOR,
        PackageRpc(lifecycle, packages, files, await process.signals()),
        process.gatekeeper("package"),
        [(await process.mongo()).ping, (await process.redis()).ping, store.ping],
    )


@asynccontextmanager
async def worker(process: Process) -> AsyncIterator[Worker]:
    settings, clock, peers = process.settings, process.clock, process.peers("package")
    packages, objects, outbox = await _stores(process)
    queue = await process.queue("packages")
    claims = Claims(packages.records, clock, settings.work.lease_ttl)
    packing = Packing(load_kinds(settings), peers.tasks, peers.documents, clock)
    jobs = Jobs(packages, packing, objects, outbox, clock, settings.packages.file_ttl)
    process.sweeps.append(partial(wake_if_due, claims, queue))
    capacity = Capacity(settings.packages.jobs_per_worker)
    async with Worker(queue, claims, capacity, claims.take_fairly, jobs.run).working() as started:
        yield started
