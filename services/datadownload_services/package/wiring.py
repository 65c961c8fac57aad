"""Puts PackageService and its worker together."""

from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from functools import partial

from datadownload.v1 import stubs
from datadownload_services.kinds.registry import load_kinds
from datadownload_services.package.admission import Admission
from datadownload_services.package.exports.registry import Modules, open_modules
from datadownload_services.package.exports.requests import Exports
from datadownload_services.package.exports.writing import Exporting
from datadownload_services.package.files import PackageFiles
from datadownload_services.package.jobs import Jobs
from datadownload_services.package.lifecycle import Lifecycle
from datadownload_services.package.packages import Packages
from datadownload_services.package.packing import Packing
from datadownload_services.package.producer import Producer
from datadownload_services.package.rpc import PackageRpc
from datadownload_services.package.zip_requests import ZipRequests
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


async def _modules(process: Process) -> Modules:
    def make() -> Awaitable[Modules]:
        opening = open_modules(process.settings.exports, process.peers("package"))
        return process.exits.enter_async_context(opening)

    return await process.once("export modules", make)


async def service(process: Process) -> Service:
    settings, clock, store = process.settings, process.clock, await process.objects()
    mongo, signals, peers = await process.mongo(), await process.signals(), process.peers("package")
    packages, objects, outbox = await _stores(process)
    singles = await mongo.collection("PackageSetting")
    admission = Admission(
        mongo=mongo,
        packages=packages,
        turnstile=singles,
        outbox=outbox,
        queue=await process.queue("packages"),
        signals=signals,
        settings=settings.packages,
        clock=clock,
    )
    files = PackageFiles(packages, objects, store, process.signer, outbox, settings.packages, clock)
    process.sweeps += [files.sweep, objects.sweep, outbox.deliver]
    rpc = PackageRpc(
        zips=ZipRequests(admission, load_kinds(settings), peers.tasks, peers.documents, clock),
        exports=Exports(await _modules(process), admission, mongo, singles, outbox, clock),
        lifecycle=Lifecycle(packages, admission, objects, outbox, clock),
        packages=packages,
        files=files,
        signals=signals,
    )
    return Service(
        stubs.PackageService.DESCRIPTOR,
        rpc,
        process.gatekeeper("package"),
        [mongo.ping, (await process.redis()).ping, store.ping],
    )


@asynccontextmanager
async def worker(process: Process) -> AsyncIterator[Worker]:
    settings, clock, peers = process.settings, process.clock, process.peers("package")
    packages, objects, outbox = await _stores(process)
    queue = await process.queue("packages")
    claims = Claims(packages.records, clock, settings.work.lease_ttl)
    packing = Packing(load_kinds(settings), peers.tasks, peers.documents, clock)
    exporting = Exporting(await _modules(process), peers.accounts, settings.exports)
    producers = {
        "tasks": Producer(lambda *job: packing.pack(*job), settings.packages.file_ttl),
        "export": Producer(exporting.produce, settings.exports.file_ttl),
    }
    jobs = Jobs(packages, producers, objects, outbox, clock, settings.packages.retry_delay)
    process.sweeps.append(partial(wake_if_due, claims, queue))
    capacity = Capacity(settings.packages.jobs_per_worker)
    async with Worker(queue, claims, capacity, claims.take_fairly, jobs.run).working() as started:
        yield started
