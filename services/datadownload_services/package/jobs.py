"""What a worker does with a package, from its claim to a final state."""

from datetime import datetime, timedelta

import structlog

from datadownload.errors import Aborted, ApiError
from datadownload_services.formats.zip_writer import ZipMismatch
from datadownload_services.package.contents import Unreadable
from datadownload_services.package.packages import Also, Packages, notification_message
from datadownload_services.package.packing import Packing
from datadownload_services.runtime.claims import (
    FINISHED,
    WORKER_LOST,
    ClaimLost,
    held,
    is_exhausted,
)
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.ledger import Ledger
from datadownload_services.runtime.mongo import Record, Session
from datadownload_services.runtime.object_writer import ObjectWriter
from datadownload_services.runtime.outages import is_outage
from datadownload_services.runtime.outbox import Outbox
from datadownload_services.runtime.peers import acting_for

log = structlog.get_logger()

_MAX_ERROR = 512
# Between two updates of the progress, which are also what notices a cancel.
_PROGRESS_INTERVAL = timedelta(seconds=0.2)


class Jobs:
    def __init__(
        self,
        packages: Packages,
        packing: Packing,
        objects: Ledger,
        outbox: Outbox,
        clock: Clock,
        file_ttl: float,
    ) -> None:
        self._packages = packages
        self._packing = packing
        self._objects = objects
        self._outbox = outbox
        self._clock = clock
        self._file_ttl = timedelta(seconds=file_ttl)

    async def run(self, package: Record) -> None:
        structlog.contextvars.bind_contextvars(
            package_id=package["_id"], request_id=package["request_id"]
        )
        acting_for.set(package["owner_id"])
        if is_exhausted(package):
            await self._end(package, {"state": "failed", "error": WORKER_LOST})
            return
        try:
            await self._build(package)
        except Aborted:
            # The upload stalled and was swept away, so the job starts again.
            raise ClaimLost from None
        except Exception as error:
            if isinstance(error, ClaimLost) or is_outage(error):
                raise
            await self._end(package, {"state": "failed", "error": _reason(error)[:_MAX_ERROR]})

    async def _build(self, package: Record) -> None:
        await self._update(package, {"$set": {"state": "running", "done": 0}})
        last_update: datetime | None = None

        async def progress(done: int, total: int) -> None:
            nonlocal last_update
            if not last_update or abs(self._clock() - last_update) > _PROGRESS_INTERVAL:
                await self._update(package, {"$set": {"done": done, "total": total}})
                last_update = self._clock()

        async with self._objects.upload(package["_id"]) as upload:
            count = await self._packing.pack(package, upload, progress)
            await self._end(package, self._completed(upload, count))

    def _completed(self, upload: ObjectWriter, count: int) -> Record:
        now = self._clock()
        return {
            "state": "complete",
            "done": count,
            "total": count,
            "object": upload.key,
            "size": upload.checksums.size,
            "sha256": upload.checksums.sha256,
            "crc32": upload.checksums.crc32,
            "finished_at": now,
            "expires_at": now + self._file_ttl,
        }

    async def _end(self, package: Record, fields: Record) -> None:
        async def also(ended: Record, session: Session) -> None:
            if "object" in fields:
                await self._objects.publish(fields["object"], session)
            await self._outbox.notify(notification_message(ended), session)

        update = {"$set": {"finished_at": self._clock()} | fields, "$unset": FINISHED}
        await self._update(package, update, also)

    async def _update(self, package: Record, update: Record, also: Also | None = None) -> None:
        if await self._packages.change(held(package), update, also) is None:
            raise ClaimLost


def _reason(error: Exception) -> str:
    if isinstance(error, Unreadable | ZipMismatch | ApiError):
        return str(error)
    log.error("packing failed", exc_info=error)
    return "internal error; the worker's log has it"
