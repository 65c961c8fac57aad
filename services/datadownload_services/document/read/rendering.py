"""Renders a structured body once, however many callers want it."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from functools import partial
from typing import BinaryIO

import structlog

from datadownload import v1
from datadownload.errors import Aborted, Internal
from datadownload_services.document.store.artifacts import Artifact, Artifacts, Slot, Superseded
from datadownload_services.document.store.bodies import Bodies
from datadownload_services.formats.sheet import Batch
from datadownload_services.kinds.renderers import Body, Renderer
from datadownload_services.runtime.background import attempt, renewing
from datadownload_services.runtime.batcher import Batcher
from datadownload_services.runtime.objects.files import RangeReader, read_local
from datadownload_services.runtime.observe import metrics, tracing
from datadownload_services.runtime.outages import is_outage
from datadownload_services.runtime.stores.leases import ExclusiveLeases, Held
from datadownload_services.runtime.stores.postgres import POOL_SIZE
from datadownload_services.runtime.threads import from_loop, in_thread
from datadownload_services.runtime.work.signals import Signals
from datadownload_services.runtime.work.turns import Turns

log = structlog.get_logger()


class Rendering:
    def __init__(
        self, bodies: Bodies, artifacts: Artifacts, leases: ExclusiveLeases, signals: Signals
    ) -> None:
        self._bodies = bodies
        self._artifacts = artifacts
        self._leases = leases
        self._acquire = Batcher(leases.acquire)
        self._signals = signals
        self._renders = Turns(POOL_SIZE // 4)

    @asynccontextmanager
    async def rendered(
        self, document: v1.Document, format_name: str, renderer: Renderer
    ) -> AsyncIterator[tuple[Artifact, RangeReader]]:
        """This generation in one format. Raises Superseded if the document has moved on."""
        slot = Slot(document.id, format_name, renderer.version)
        artifact = await self._artifacts.current(slot, document.generation)
        metrics.RENDER_CACHE.labels("hit" if artifact else "miss").inc()
        if artifact is None:
            with tempfile.TemporaryFile() as file:
                async with self._turn(slot) as lease:
                    artifact = await self._artifacts.current(slot, document.generation)
                    made = (
                        None
                        if artifact
                        else await self._make(document, renderer, slot, lease, file)
                    )
                if made:
                    yield made, partial(read_local, file)
                    return
        assert artifact
        yield artifact, partial(self._artifacts.objects.read, artifact.key)

    @asynccontextmanager
    async def _turn(self, slot: Slot) -> AsyncIterator[Held]:
        topic = f"render:{slot.document_id}"
        with self._signals.listen(topic) as released:
            while not isinstance(lease := await self._acquire(slot.key), Held):
                await released.wait()

        async def release() -> None:
            if await self._leases.release(lease):
                await self._signals.send(topic)

        try:
            async with renewing(self._leases.ttl, partial(self._leases.renew, [lease])):
                yield lease
        finally:
            await attempt(release)

    async def _make(
        self, document: v1.Document, renderer: Renderer, slot: Slot, lease: Held, file: BinaryIO
    ) -> Artifact:
        await self._artifacts.reserve(slot, lease.token)
        try:
            await self._render(document, renderer, slot.format, file)
        except Exception as error:
            if isinstance(error, Superseded) or is_outage(error):
                raise
            log.exception("render failed", document_id=document.id, format=slot.format)
            raise Internal(
                f"the document cannot be rendered as {slot.format}", reason="RENDER_FAILED"
            ) from None
        try:
            return await self._publish(document, slot, lease, file)
        except Aborted:
            # It stalled until its upload was swept, so it is made again.
            raise Superseded from None

    async def _publish(
        self, document: v1.Document, slot: Slot, lease: Held, file: BinaryIO
    ) -> Artifact:
        async with self._artifacts.upload(slot) as upload:
            async for chunk in read_local(file, 0, file.tell()):
                await upload.write(chunk)
            await upload.finish()
            now = (await self._bodies.find([document.id]))[document.id]
            if now.generation != document.generation:
                raise Superseded
            return await self._artifacts.publish(slot, lease.token, document.generation, upload)

    async def _render(
        self, document: v1.Document, renderer: Renderer, format_name: str, file: BinaryIO
    ) -> None:
        loop = asyncio.get_running_loop()
        async with self._renders.taken(), self._bodies.snapshot(document.id) as snapshot:
            if snapshot.record.generation != document.generation:
                raise Superseded

            def run(query: str) -> Iterator[Batch]:
                return from_loop(snapshot.batches(query), loop)

            def write() -> None:
                renderer.write(Body(document, run), file)
                file.flush()

            about = {"kind": document.unit.kind, "format": format_name}
            with (
                tracing.span("render", attributes=about),
                metrics.RENDER_SECONDS.labels(**about).time(),
            ):
                await in_thread(write)
