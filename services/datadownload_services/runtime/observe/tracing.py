"""Spans, and how their context crosses calls and queues.

The tracer is imported only once tracing is on, and until then nothing here does any work.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from typing import TYPE_CHECKING, Literal

from datadownload_services.runtime.settings import TracingSettings

if TYPE_CHECKING:
    from datadownload_services.runtime.observe.otlp import Recorder

# The header of W3C Trace Context.
TRACEPARENT = "traceparent"

Kind = Literal["INTERNAL", "SERVER", "CLIENT", "CONSUMER"]

_NO_SPAN = nullcontext()
_recorder: "Recorder | None" = None


def span(
    name: str,
    kind: Kind = "INTERNAL",
    parent: str | None = None,
    attributes: Mapping[str, str] | None = None,
) -> AbstractContextManager[None]:
    """`parent` is a traceparent from elsewhere, which if empty starts a trace."""
    if not _recorder:
        return _NO_SPAN
    return _recorder.span(name, kind, None if parent is None else {TRACEPARENT: parent}, attributes)


def annotate(attributes: Mapping[str, str | int]) -> None:
    if _recorder:
        _recorder.annotate(attributes)


def traceparent() -> str:
    """Names the current span to another process. Empty outside one."""
    return _recorder.headers().get(TRACEPARENT, "") if _recorder else ""


@asynccontextmanager
async def exporting(settings: TracingSettings | None, service_name: str) -> AsyncIterator[None]:
    global _recorder
    if settings is None:
        yield
        return
    from datadownload_services.runtime.observe.otlp import Recorder

    previous, recorder = _recorder, Recorder(settings, service_name)
    _recorder = recorder
    try:
        yield
    finally:
        _recorder = previous
        await asyncio.to_thread(recorder.close)
