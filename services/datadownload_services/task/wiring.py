"""Puts TaskService, the services beside it and their workers together."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from datadownload import v1
from datadownload.v1 import stubs
from datadownload_services.kinds.registry import Kinds, load_kinds
from datadownload_services.runtime.background import forever, running
from datadownload_services.runtime.process import Process
from datadownload_services.runtime.rpc.health import Probe
from datadownload_services.runtime.rpc.peers import Peers
from datadownload_services.runtime.rpc.server import Service
from datadownload_services.runtime.stores.leases import ExclusiveLeases
from datadownload_services.runtime.work.capacity import Capacity
from datadownload_services.runtime.work.claims import Claims
from datadownload_services.runtime.work.file_requests import FileRequests
from datadownload_services.runtime.work.outbox import Outbox
from datadownload_services.runtime.work.worker import Worker, wake_if_due
from datadownload_services.sources.connecting import connected
from datadownload_services.sources.kind_list import kind_message
from datadownload_services.sources.registry import Sources
from datadownload_services.task.agents.availability import Availability
from datadownload_services.task.agents.failures import Failures
from datadownload_services.task.agents.outcomes import Outcomes
from datadownload_services.task.agents.reading import Reading
from datadownload_services.task.agents.requests import Requests
from datadownload_services.task.agents.rpc import AgentRpc
from datadownload_services.task.agents.surveys import Surveys
from datadownload_services.task.agents.units import Units
from datadownload_services.task.data.rpc import DataRpc
from datadownload_services.task.data.stored_data import StoredData
from datadownload_services.task.erasing import Erasing
from datadownload_services.task.erasure_records import Erasure
from datadownload_services.task.fetch.abandoning import Abandoning
from datadownload_services.task.fetch.downloads import Downloads
from datadownload_services.task.fetch.endings import Endings
from datadownload_services.task.fetch.fetching import Fetching
from datadownload_services.task.fetch.gatherings import Gatherings
from datadownload_services.task.fetch.list_fetching import ListFetching
from datadownload_services.task.fetch.releases import Releases
from datadownload_services.task.fetch.results import Results
from datadownload_services.task.fetch.scheduling import Scheduler
from datadownload_services.task.fleet.catalogue import SiteCatalogue
from datadownload_services.task.fleet.refreshing import Refreshing
from datadownload_services.task.fleet.usage import Usage
from datadownload_services.task.fleet_rpc import FleetRpc
from datadownload_services.task.lifecycle import Lifecycle
from datadownload_services.task.owners import Owners
from datadownload_services.task.plan.housekeeping import Housekeeping
from datadownload_services.task.plan.jobs import Jobs, TakeStep, take_jobs
from datadownload_services.task.plan.pacing import Pacing
from datadownload_services.task.plan.planning import Planning
from datadownload_services.task.plan.validation import Validation
from datadownload_services.task.records import Item, Stage, Task
from datadownload_services.task.request.admission import Admission
from datadownload_services.task.request.estimates import Estimates
from datadownload_services.task.request.orders import Orders
from datadownload_services.task.request.scopes import OF_STORED_DATA, Scopes
from datadownload_services.task.request.sites import Sites
from datadownload_services.task.request.subjects import Subjects
from datadownload_services.task.right_of_way import RightOfWay
from datadownload_services.task.rpc import TaskRpc
from datadownload_services.task.schedule_records import Schedule
from datadownload_services.task.schedules.lifecycle import ScheduleLifecycle
from datadownload_services.task.schedules.mandates import Mandates
from datadownload_services.task.schedules.rpc import ScheduleRpc
from datadownload_services.task.schedules.running import Running
from datadownload_services.task.store.bindings import Bindings
from datadownload_services.task.store.commits import Committer
from datadownload_services.task.store.erasures import Erasures
from datadownload_services.task.store.failures import FailureStore
from datadownload_services.task.store.fleet import FleetStore
from datadownload_services.task.store.item_claims import ItemClaims
from datadownload_services.task.store.items import Items
from datadownload_services.task.store.mappings import served_kinds
from datadownload_services.task.store.reservations import Reservations
from datadownload_services.task.store.schedules import ScheduleStore
from datadownload_services.task.store.schema import Schema
from datadownload_services.task.store.site_cache import SiteCache
from datadownload_services.task.store.site_traces import SiteTraces
from datadownload_services.task.store.tasks import Tasks
from datadownload_services.task.upstreams import Upstreams
from datadownload_services.task.views.catalogue import Catalogue
from datadownload_services.task.views.contents import Contents
from datadownload_services.task.views.coverage import Coverage
from datadownload_services.task.views.progress import Progress
from datadownload_services.task.views.remarks import Remarks
from datadownload_services.task.views.task_files import TaskFiles

# A run is a few reads and one transaction.
_RUNS_AT_ONCE = 4


@dataclass(frozen=True)
class _Shared:
    peers: Peers
    # For the work of large tasks.
    bulk_peers: Peers
    kinds: Kinds
    sources: Sources
    upstreams: Upstreams
    catalogue: SiteCatalogue
    erasures: Erasures
    served: Mapping[str, v1.ServedKind]
    schema: Schema
    tasks: Tasks
    items: Items
    item_claims: ItemClaims
    orders: Orders
    subjects: Subjects
    outbox: Outbox
    committer: Committer
    way: RightOfWay


async def _shared(process: Process) -> _Shared:
    async def make() -> _Shared:
        settings, clock, mongo = process.settings, process.clock, await process.mongo()
        kinds, peers, schema = load_kinds(settings), process.peers("task"), await Schema.open(mongo)
        sources = Sources(settings, kinds, peers.telemetry)
        connecting = connected(sources, settings, mongo, await process.redis(), clock)
        upstreams = Upstreams(sources, await process.exits.enter_async_context(connecting), clock)
        erasures = await Erasures.open(mongo)
        catalogue = await _site_catalogue(process, sources, upstreams, erasures)
        cache = SiteCache(schema, clock, settings.tasks.site_cache_ttl)
        outbox = await Outbox.open(mongo, "Task", peers.accounts, clock)
        served = await served_kinds(mongo, sources)
        return _Shared(
            peers=peers,
            bulk_peers=process.peers("task", bulk=True),
            kinds=sources.offered,
            sources=sources,
            upstreams=upstreams,
            catalogue=catalogue,
            erasures=erasures,
            served=served,
            schema=schema,
            tasks=(tasks := Tasks(schema, clock)),
            way=RightOfWay(tasks, clock),
            items=Items(schema),
            item_claims=ItemClaims(mongo, schema.items, clock, settings.work.lease_ttl),
            orders=Orders(sources.offered, sources, served),
            subjects=Subjects(
                Sites(sources, upstreams, catalogue, cache), sources.of_terminals, erasures
            ),
            outbox=outbox,
            committer=Committer(mongo, schema, outbox, await process.signals(), clock),
        )

    return await process.once("task", make)


async def _site_catalogue(
    process: Process, sources: Sources, upstreams: Upstreams, erasures: Erasures
) -> SiteCatalogue:
    store, refreshing = await FleetStore.open(await process.mongo()), None
    if (listing := sources.of_site_list) or sources.site_file:
        leases = ExclusiveLeases(await process.redis(), "fleet", process.settings.work.lease_ttl)
        traffic = upstreams.by_name[listing.identity.name] if listing else None
        refreshing = Refreshing(sources, traffic, store, erasures, leases, process.clock)
    catalogue = SiteCatalogue(store, refreshing, process.peers("task").documents, process.clock)
    process.exits.push_async_callback(catalogue.close)
    return catalogue


async def _lifecycle(process: Process) -> Lifecycle:
    shared, clock = await _shared(process), process.clock
    settings = process.settings.tasks
    return Lifecycle(
        mongo=await process.mongo(),
        tasks=shared.tasks,
        admission=Admission(shared.tasks, settings.max_unfinished_per_user),
        orders=shared.orders,
        catalogue=shared.catalogue,
        estimates=Estimates(
            shared.subjects, shared.upstreams, shared.peers.documents, clock, settings.dry_run_sites
        ),
        outbox=shared.outbox,
        queue=await process.queue("plans"),
        signals=await process.signals(),
        clock=clock,
    )


async def _probes(process: Process) -> list[Probe]:
    return [(await process.mongo()).ping, (await process.redis()).ping]


async def service(process: Process) -> Service:
    shared, clock = await _shared(process), process.clock
    signals, documents = await process.signals(), shared.peers.documents
    remarks = Remarks(documents)
    tasks, items, bindings = shared.tasks, shared.items, Bindings(shared.schema)
    rpc = TaskRpc(
        kinds=[kind_message(kind, shared.sources.of(kind)) for kind in shared.kinds],
        lifecycle=await _lifecycle(process),
        tasks=tasks,
        progress=Progress(shared.item_claims, shared.upstreams, clock),
        items=items,
        coverage=Coverage(items, shared.orders, remarks),
        bindings=bindings,
        files=TaskFiles(tasks, bindings, documents),
        contents=Contents(bindings, items, remarks),
        remarks=remarks,
        catalogue=Catalogue(
            tasks, items, documents, shared.peers.file_requests, shared.sources, shared.served
        ),
        signals=signals,
    )
    owners = Owners(shared.peers.holders)
    process.sweeps += [
        shared.outbox.deliver,
        partial(rpc.lifecycle.cancel_those_of_disabled, owners),
    ]
    if days := process.settings.retention.task_days:
        process.sweeps.append(partial(rpc.lifecycle.delete_older_than, days))
    probes = await _probes(process)
    return Service(stubs.TaskService.DESCRIPTOR, rpc, process.gatekeeper("task"), probes)


async def agent_service(process: Process) -> Service:
    shared, clock = await _shared(process), process.clock
    schema, documents = shared.schema, shared.peers.documents
    reservations = Reservations(schema)
    scopes = Scopes(shared.orders, shared.subjects, shared.catalogue, documents, clock)
    outcomes = Outcomes(shared.tasks, shared.items, reservations)
    surveys, units = Surveys(outcomes, documents), Units(shared.kinds, scopes, outcomes, documents)
    rpc = AgentRpc(
        kinds=[kind_message(kind, shared.sources.of(kind)) for kind in shared.kinds],
        availability=Availability(scopes, surveys, units),
        requests=Requests(
            mongo=await process.mongo(),
            scopes=scopes,
            surveys=surveys,
            reservations=reservations,
            lifecycle=await _lifecycle(process),
            queue=await process.queue("plans"),
            clock=clock,
        ),
        failures=Failures(shared.kinds, FailureStore(schema), clock),
        reading=Reading(units, shared.items, documents, process.signer),
        catalogue=shared.catalogue,
        data=await _stored_data(process),
    )
    probes = await _probes(process)
    return Service(stubs.AgentService.DESCRIPTOR, rpc, process.gatekeeper("task"), probes)


async def _stored_data(process: Process) -> StoredData:
    shared, clock = await _shared(process), process.clock
    catalogue, documents = shared.catalogue, shared.peers.documents
    sites = Sites(
        shared.sources, shared.upstreams, catalogue, SiteCache(shared.schema, clock, None)
    )
    subjects = Subjects(sites, shared.sources.of_terminals, shared.erasures)
    scopes = Scopes(shared.orders, subjects, catalogue, documents, clock, OF_STORED_DATA)
    return StoredData(scopes=scopes, catalogue=catalogue, served=shared.served, documents=documents)


async def data_service(process: Process) -> Service:
    rpc, probes = DataRpc(await _stored_data(process)), await _probes(process)
    return Service(stubs.DataService.DESCRIPTOR, rpc, process.gatekeeper("task"), probes)


async def fleet_service(process: Process) -> Service:
    shared = await _shared(process)
    process.measures.append(shared.upstreams.measure)
    erasing, probes = await _erasing(process), await _probes(process)
    usage = Usage(shared.tasks, shared.peers, erasing.telemetry)
    rpc = FleetRpc(shared.catalogue, shared.upstreams, usage, erasing)
    return Service(stubs.FleetService.DESCRIPTOR, rpc, process.gatekeeper("task"), probes)


async def _erasing(process: Process) -> Erasing:
    shared, mongo, clock = await _shared(process), await process.mongo(), process.clock
    schedules = (await _running(process)).store
    return Erasing(
        mongo=mongo,
        erasures=shared.erasures,
        traces=SiteTraces(mongo, shared.schema, schedules, shared.committer, clock),
        catalogue=shared.catalogue,
        upstreams=shared.upstreams,
        peers=shared.peers,
        telemetry=shared.peers.telemetry if process.settings.mqtt.url else None,
        outbox=shared.outbox,
        queue=await process.queue("erasures"),
        lease_ttl=process.settings.work.lease_ttl,
        clock=clock,
    )


@asynccontextmanager
async def erasure_worker(process: Process) -> AsyncIterator[Worker[Erasure]]:
    erasing = await _erasing(process)
    claims = Claims(erasing.erasures.records, process.clock, erasing.lease_ttl)
    process.sweeps.append(partial(wake_if_due, claims, erasing.queue))
    worker = Worker(erasing.queue, claims, Capacity(1), claims.take_fairly, erasing.take_turn)
    async with worker.working():
        yield worker


async def _running(process: Process) -> Running:
    shared, mongo = await _shared(process), await process.mongo()
    return Running(
        mongo=mongo,
        store=await process.once("schedules", partial(ScheduleStore.open, mongo, shared.schema)),
        mandates=Mandates(shared.peers.accounts, shared.peers.holders),
        orders=shared.orders,
        catalogue=shared.catalogue,
        tasks=shared.tasks,
        items=shared.items,
        lifecycle=await _lifecycle(process),
        outbox=shared.outbox,
        plans=await process.queue("plans"),
        clock=process.clock,
    )


async def schedule_service(process: Process) -> Service:
    shared, runs = await _shared(process), await _running(process)
    lifecycle = ScheduleLifecycle(
        mongo=runs.mongo,
        store=runs.store,
        mandates=runs.mandates,
        orders=shared.orders,
        catalogue=shared.catalogue,
        outbox=shared.outbox,
        max_per_user=process.settings.schedules.max_per_user,
        clock=process.clock,
    )
    rpc = ScheduleRpc(lifecycle=lifecycle, running=runs, store=runs.store, tasks=shared.tasks)
    probes = await _probes(process)
    return Service(stubs.ScheduleService.DESCRIPTOR, rpc, process.gatekeeper("task"), probes)


@asynccontextmanager
async def schedule_worker(process: Process) -> AsyncIterator[Worker[Schedule]]:
    runs, queue = await _running(process), await process.queue("schedules")
    claims = Claims(runs.store.records, process.clock, process.settings.work.lease_ttl)
    process.sweeps.append(partial(wake_if_due, claims, queue))
    worker = Worker(queue, claims, Capacity(_RUNS_AT_ONCE), claims.take_fairly, runs.when_due)
    async with worker.working():
        yield worker


@asynccontextmanager
async def plan_worker(process: Process) -> AsyncIterator[Worker[Task]]:
    shared, settings, clock = await _shared(process), process.settings, process.clock
    schema, queue, peers = shared.schema, await process.queue("plans"), shared.peers
    claims = Claims(schema.tasks, clock, settings.work.lease_ttl)
    housekeeping = Housekeeping(shared.tasks, shared.items, shared.item_claims, clock)
    owners = Owners(peers.holders)
    validation = Validation(
        orders=shared.orders,
        subjects=shared.subjects,
        owners=owners,
        tasks=shared.tasks,
        settings=settings.tasks,
        clock=clock,
    )
    pacing = Pacing(shared.tasks, settings.tasks.max_planned_per_user, queue)
    planning = Planning(
        orders=shared.orders,
        owners=owners,
        documents=peers.documents,
        bulk_documents=shared.bulk_peers.documents,
        tasks=shared.tasks,
        reservations=Reservations(schema),
        pacing=pacing,
        clock=clock,
    )
    stages: dict[Stage, TakeStep] = {
        Stage.VALIDATE: validation.step,
        Stage.PLAN: planning.step,
        Stage.RESET: housekeeping.reset,
        Stage.ABANDON: housekeeping.abandon,
        Stage.CANCEL: housekeeping.cancel,
        Stage.UNQUEUE: housekeeping.unqueue,
        Stage.DELETE: housekeeping.delete,
    }
    jobs = Jobs(stages, shared.committer, claims, shared.way, queue, await process.queue("fetches"))
    process.sweeps += [
        partial(wake_if_due, claims, queue),
        pacing.resume,
        shared.catalogue.keep_current,
    ]
    capacity = Capacity(settings.tasks.plans_per_worker)
    take = partial(take_jobs, claims, capacity)
    async with Worker(queue, claims, capacity, take, jobs.run).working() as worker:
        yield worker


@asynccontextmanager
async def fetch_worker(process: Process) -> AsyncIterator[Worker[Item]]:
    shared, settings, clock = await _shared(process), process.settings, process.clock
    peers, claims, queue = shared.peers, shared.item_claims, await process.queue("fetches")
    capacity = Capacity(settings.tasks.fetches_per_worker)
    results = Results(shared.committer, shared.tasks)
    endings = Endings(
        items=shared.items, claims=claims, results=results, settings=settings.tasks, clock=clock
    )
    abandoning = Abandoning(shared.tasks, claims)
    downloads = Downloads(
        sources=shared.sources,
        upstreams=shared.upstreams,
        results=results,
        claims=claims,
        abandoning=abandoning,
        capacity=capacity,
        way=shared.way,
    )
    gatherings = Gatherings(shared.sources, downloads, settings.tasks.max_attempts)
    scheduler = Scheduler(
        claims=claims,
        tasks=shared.tasks,
        way=shared.way,
        upstreams=shared.upstreams,
        gatherings=gatherings,
        queue=queue,
        clock=clock,
    )
    releases = Releases(peers.file_requests, scheduler)
    fetching = Fetching(
        kinds=shared.kinds,
        served=shared.served,
        owners=Owners(peers.holders),
        claims=claims,
        releases=releases,
        of_small_tasks=FileRequests(peers.file_requests),
        of_large_tasks=FileRequests(shared.bulk_peers.file_requests, downloads.step_aside),
        gatherings=gatherings,
        lists=ListFetching(shared.items, peers.documents, downloads, results, endings, clock),
        endings=endings,
    )
    process.sweeps += [scheduler.wake_if_due, abandoning.sweep]
    worker = Worker(queue, claims, capacity, scheduler.take, fetching.run)
    async with running(forever(releases.follow)), worker.working():
        yield worker
