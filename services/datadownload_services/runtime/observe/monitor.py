"""A process's HTTP port for operators: /healthz, /readyz and /metrics."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from datadownload_services.runtime.background import Step, attempt
from datadownload_services.runtime.observe import metrics
from datadownload_services.runtime.settings import StartupError

# Below the time-outs of probes and scrapes, so that a store that hangs is named.
_TIMEOUT = 3.0


class Monitor:
    def __init__(
        self, stores: Mapping[str, Step], measures: Sequence[Step], stop: asyncio.Event
    ) -> None:
        """Each of `stores` raises while its store is away. `measures` set gauges for a scrape."""
        self._stores = stores
        self._measures = measures
        self._stop = stop
        self._expose = make_aiohttp_handler()

    @asynccontextmanager
    async def serving(self, listen: str) -> AsyncIterator[None]:
        app = web.Application()
        app.router.add_get("/healthz", self._alive)
        app.router.add_get("/readyz", self._ready)
        app.router.add_get("/metrics", self._metrics)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        host, _, port = listen.rpartition(":")
        try:
            try:
                await web.TCPSite(runner, host.strip("[]"), int(port)).start()
            except OSError as error:
                raise StartupError(f"cannot listen on {listen}: {error.strerror}") from None
            yield
        finally:
            await runner.cleanup()

    async def _alive(self, _: web.Request) -> web.Response:
        return web.json_response({"status": "alive"})

    async def _ready(self, _: web.Request) -> web.Response:
        if self._stop.is_set():
            return web.json_response({"status": "draining"}, status=503)
        if away := await self._stores_away():
            return web.json_response({"status": "unavailable", "stores": away}, status=503)
        return web.json_response({"status": "ready"})

    async def _metrics(self, request: web.Request) -> web.StreamResponse:
        await asyncio.gather(self._stores_away(), *map(_measure, self._measures))
        return await self._expose(request)

    async def _stores_away(self) -> list[str]:
        answered = await asyncio.gather(*map(_answers, self._stores.values()))
        states = dict(zip(self._stores, answered, strict=True))
        for store, up in states.items():
            metrics.STORE_UP.labels(store).set(up)
        return sorted(store for store, up in states.items() if not up)


async def _answers(probe: Step) -> bool:
    with suppress(Exception):
        await asyncio.wait_for(probe(), _TIMEOUT)
        return True
    return False


async def _measure(measure: Step) -> None:
    await attempt(lambda: asyncio.wait_for(measure(), _TIMEOUT))
