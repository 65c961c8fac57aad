"""Runs the archive job once a day, off-peak, and watches its disk."""

import asyncio
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import date, timedelta
from pathlib import Path
from typing import Self

import structlog

from datadownload.errors import FailedPrecondition
from datadownload_services.runtime.background import every, running
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.observe import metrics
from datadownload_services.telemetry.archiving import Archiving
from datadownload_services.telemetry.spans import EARLIEST

log = structlog.get_logger()

_RETRY_DELAY = timedelta(minutes=5)


class ArchiveWorker:
    def __init__(self, archiving: Archiving, root: Path, hour: int, clock: Clock) -> None:
        self._archiving = archiving
        self._root = root
        self._hour = hour
        self._clock = clock
        self._done_on: date | None = None
        self._not_before = EARLIEST
        for ending in ("done", "failed"):
            metrics.ARCHIVE_RUNS.labels(ending)

    @asynccontextmanager
    async def working(self, interval: float) -> AsyncIterator[Self]:
        async with running(every(interval, self._run_if_due)):
            yield self

    async def drain(self, timeout: float) -> None:
        """There is nothing to wait for, since the next run goes on where this one is cut off."""

    async def measure(self) -> None:
        usage = await asyncio.to_thread(shutil.disk_usage, self._root)
        metrics.ARCHIVE_DISK_BYTES.labels("free").set(usage.free)
        metrics.ARCHIVE_DISK_BYTES.labels("total").set(usage.total)

    async def _run_if_due(self) -> None:
        """A run that an outage ends is tried again for as long as the hour lasts."""
        now = self._clock()
        if now.hour != self._hour or now.date() == self._done_on or now < self._not_before:
            return
        try:
            tally = await self._archiving.run()
        except FailedPrecondition:
            # Another replica has it.
            self._done_on = now.date()
            return
        except Exception:
            metrics.ARCHIVE_RUNS.labels("failed").inc()
            self._not_before = now + _RETRY_DELAY
            raise
        self._done_on = now.date()
        metrics.ARCHIVE_RUNS.labels("failed" if tally.failed else "done").inc()
        log.info("archived", **vars(tally))
