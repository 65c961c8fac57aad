"""Runs any set of roles in one process."""

import asyncio
import signal
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager

import structlog
import uvloop

from datadownload import v1
from datadownload.v1 import stubs
from datadownload_gateway import server as gateway
from datadownload_services.account import wiring as account
from datadownload_services.document import wiring as document
from datadownload_services.file_request import wiring as file_request
from datadownload_services.package import wiring as package
from datadownload_services.runtime.clock import Clock, utc_now
from datadownload_services.runtime.logs import configure_logging
from datadownload_services.runtime.process import Process
from datadownload_services.runtime.server import serving
from datadownload_services.runtime.settings import Settings, StartupError
from datadownload_services.task import wiring as task

log = structlog.get_logger()

_SERVICES = {
    "account": account.service,
    "document": document.service,
    "file-request": file_request.service,
    "task": task.service,
    "package": package.service,
}
_WORKERS = {
    "plan-worker": task.plan_worker,
    "fetch-worker": task.fetch_worker,
    "package-worker": package.worker,
}
SERVICE_ROLES, WORKER_ROLES = tuple(_SERVICES), tuple(_WORKERS)
ROLES = (*SERVICE_ROLES, *WORKER_ROLES, "gateway")

# Most of these threads wait, for a cursor or a chunk, so their number does not follow the cores.
_THREADS = 64


def run(settings: Settings, roles: Sequence[str]) -> None:
    """Serve until SIGTERM or SIGINT, then drain."""

    async def serve() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        loop.set_default_executor(ThreadPoolExecutor(_THREADS))
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stop.set)
        async with running(settings, roles) as process:
            log.info("ready", roles=" ".join(roles))
            await (serve_gateway(process, stop) if "gateway" in roles else stop.wait())
            log.info("draining")

    configure_logging(settings.log)
    uvloop.run(serve())


@asynccontextmanager
async def running(
    settings: Settings, roles: Sequence[str], clock: Clock = utc_now
) -> AsyncIterator[Process]:
    """Run the services and workers among `roles`."""
    drain_timeout = settings.work.drain_timeout
    async with AsyncExitStack() as connections, AsyncExitStack() as exits:
        process = Process(settings, clock, connections)
        services = [await make(process) for role, make in _SERVICES.items() if role in roles]
        if services:
            await exits.enter_async_context(serving(services, settings.grpc.listen, drain_timeout))
        workers = [make(process) for role, make in _WORKERS.items() if role in roles]
        started = [await exits.enter_async_context(worker) for worker in workers]
        await exits.enter_async_context(process.sweeping())
        try:
            yield process
        finally:
            await asyncio.gather(*(worker.drain(drain_timeout) for worker in started))


async def serve_gateway(process: Process, stop: asyncio.Event) -> None:
    settings, channels = process.settings, process.channels
    try:
        await gateway.serve(
            listen=settings.gateway.listen,
            grpc_listen=settings.gateway.grpc_listen,
            channels={
                stubs.AccountService.DESCRIPTOR.full_name: channels["account"],
                stubs.DocumentService.DESCRIPTOR.full_name: channels["document"],
                stubs.FileRequestService.DESCRIPTOR.full_name: channels["file_request"],
                stubs.PackageService.DESCRIPTOR.full_name: channels["package"],
                stubs.TaskService.DESCRIPTOR.full_name: channels["task"],
            },
            stop=stop,
            drain_timeout=settings.work.drain_timeout,
        )
    except OSError as error:
        raise StartupError(str(error)) from None


async def issue_admin_token(settings: Settings) -> str:
    async with AsyncExitStack() as connections:
        accounts = Process(settings, utc_now, connections).peers("operator").accounts
        return (await accounts.issue_admin_token(v1.IssueAdminTokenRequest())).token
