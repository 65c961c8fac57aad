"""Turns structured bodies into files."""

import asyncio
import io
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import BinaryIO

import structlog

from datadownload import v1
from datadownload.errors import Internal
from datadownload_services.document.store.artifacts import Superseded
from datadownload_services.document.store.bodies import Bodies
from datadownload_services.formats.sheet import Batch
from datadownload_services.kinds.renderers import Body, Renderer
from datadownload_services.runtime.batcher import Batcher
from datadownload_services.runtime.objects.checksums import Checksums
from datadownload_services.runtime.objects.s3 import CHUNK_SIZE
from datadownload_services.runtime.observe import metrics, tracing
from datadownload_services.runtime.outages import is_outage
from datadownload_services.runtime.stores.postgres import POOL_SIZE
from datadownload_services.runtime.threads import from_loop, in_thread
from datadownload_services.runtime.work.turns import Turns

log = structlog.get_logger()

# A body of up to this size takes a few milliseconds, so it is rendered on the event loop.
_SMALL = 1024 * 1024
# Small ones end together, so that their next steps share their round trips to the stores.
_TOGETHER = 16


@dataclass(frozen=True)
class Wanted:
    """One generation of a document in one format."""

    document: v1.Document
    format: str
    renderer: Renderer
    # The caller's, so that the render is in its trace and its logs, also in a batch.
    context: Context = field(default_factory=copy_context, compare=False)


@dataclass(frozen=True)
class Made:
    sums: Checksums
    # Whoever gets a file closes it.
    content: bytes | BinaryIO


class Rendering:
    def __init__(self, bodies: Bodies) -> None:
        self._bodies = bodies
        self._large = Turns(POOL_SIZE // 4)
        # One is rendered while PostgreSQL reads the next.
        self._small = asyncio.Semaphore(2)
        self._with_others = Batcher[Wanted, Made](self._render_small_ones, _TOGETHER)

    async def render(self, wanted: Wanted) -> Made:
        """Raises Superseded if the document has moved on."""
        document = wanted.document
        try:
            return await (self._with_others if document.size <= _SMALL else self._render_large)(
                wanted
            )
        except Exception as error:
            if isinstance(error, Superseded) or is_outage(error):
                raise
            log.exception("render failed", document_id=document.id, format=wanted.format)
            raise Internal(
                f"the document cannot be rendered as {wanted.format}", reason="RENDER_FAILED"
            ) from None

    async def _render_small_ones(self, all_wanted: list[Wanted]) -> list[Made | Exception]:
        files = await asyncio.gather(
            *(
                asyncio.create_task(self._render_small(wanted), context=wanted.context.copy())
                for wanted in all_wanted
            )
        )
        current = await self._are_current(all_wanted)
        return [file if still else Superseded() for file, still in zip(files, current, strict=True)]

    async def _render_small(self, wanted: Wanted) -> Made | Exception:
        queries, out = (view.query for view in wanted.renderer.views), io.BytesIO()
        try:
            async with self._small:
                results = await self._bodies.results(queries, wanted.document.id)
            with _observed(wanted):
                wanted.renderer.write(Body(wanted.document, results.__getitem__), out)
        except Exception as error:
            return error
        return Made(Checksums.of([data := out.getvalue()]), data)

    async def _render_large(self, wanted: Wanted) -> Made:
        loop, document = asyncio.get_running_loop(), wanted.document
        with ExitStack() as unless_made:
            file = unless_made.enter_context(tempfile.TemporaryFile())
            async with self._large.taken(), self._bodies.snapshot(document.id) as snapshot:

                def run(query: str) -> Iterator[Batch]:
                    return from_loop(snapshot.batches(query), loop)

                def write() -> Checksums:
                    wanted.renderer.write(Body(document, run), file)
                    file.seek(0)
                    return Checksums.of(iter(partial(file.read, CHUNK_SIZE), b""))

                if snapshot.record.generation != document.generation:
                    raise Superseded
                with _observed(wanted):
                    sums = await in_thread(write)
            if await self._are_current([wanted]) != [True]:
                raise Superseded
            unless_made.pop_all()
            return Made(sums, file)

    async def _are_current(self, all_wanted: Sequence[Wanted]) -> list[bool]:
        documents = [wanted.document for wanted in all_wanted]
        now = await self._bodies.find([document.id for document in documents])
        return [now[document.id].generation == document.generation for document in documents]


@contextmanager
def _observed(wanted: Wanted) -> Iterator[None]:
    about = {"kind": wanted.document.unit.kind, "format": wanted.format}
    with tracing.span("render", attributes=about), metrics.RENDER_SECONDS.labels(**about).time():
        yield
