"""What a worker does with a package, from its claim to a final state."""

from collections.abc import Mapping
from datetime import datetime, timedelta

import structlog

from datadownload.errors import Aborted, ApiError
from datadownload_services.formats.zip_writer import ZipMismatch
from datadownload_services.package.endings import Endings
from datadownload_services.package.producer import Postponed, Producer, Unproducible
from datadownload_services.package.store.packages import Also, Packages
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.objects.ledger import Ledger
from datadownload_services.runtime.objects.object_writer import ObjectWriter
from datadownload_services.runtime.outages import is_outage
from datadownload_services.runtime.rpc.peers import acting_for
from datadownload_services.runtime.stores.mongo import Record, Session
from datadownload_services.runtime.work.claims import (
    FINISHED,
    WORKER_LOST,
    ClaimLost,
    held,
    is_exhausted,
)

log = structlog.get_logger()

_MAX_ERROR = 512
_RETRIES = 3
FAULT_LASTED = f"it still failed after {_RETRIES} retries"
# Between two updates of the progress, which are also what notices a cancel.
_PROGRESS_INTERVAL = timedelta(seconds=0.2)
# Until a postponed job looks again. An older one waits longer.
_SHORTEST_WAIT, _LONGEST_WAIT = timedelta(seconds=1), timedelta(seconds=10)


class Jobs:
    def __init__(
        self,
        packages: Packages,
        producers: Mapping[str, Producer],
        objects: Ledger,
        endings: Endings,
        clock: Clock,
        retry_delay: float,
    ) -> None:
        self._packages = packages
        self._producers = producers
        self._objects = objects
        self._endings = endings
        self._clock = clock
        self._retry_delay = timedelta(seconds=retry_delay)

    async def run(self, package: Record) -> None:
        structlog.contextvars.bind_contextvars(
            package_id=package["_id"], request_id=package["request_id"]
        )
        acting_for.set(package["owner_id"])
        if is_exhausted(package):
            await self._end(package, {"state": "failed", "error": WORKER_LOST, "dead_letter": True})
            return
        try:
            await self._build(package)
        except ClaimLost:
            raise
        except Postponed:
            await self._postpone(package)
        except Exception as error:
            if isinstance(error, Aborted) and error.reason == "UPLOAD_SWEPT":
                # The upload stalled and was swept away, so the job starts again.
                raise ClaimLost from None
            if is_outage(error) or isinstance(error, Aborted):
                await self._retry_later(package, error)
            else:
                await self._end(package, {"state": "failed", "error": _reason(error)[:_MAX_ERROR]})

    async def _retry_later(self, package: Record, fault: Exception) -> None:
        """While MongoDB itself is away this fails too, and the turn is not counted."""
        log.warning("a job met a passing fault", error=repr(fault))
        faults = package.get("faults", 0)
        if faults == _RETRIES:
            cause = fault.message if isinstance(fault, ApiError) else "a store is unavailable"
            error = f"{FAULT_LASTED}: {cause}"[:_MAX_ERROR]
            await self._end(package, {"state": "failed", "error": error, "dead_letter": True})
            return
        await self._wait(package, self._retry_delay * 4**faults, faults=faults + 1, lost_claims=0)

    async def _postpone(self, package: Record) -> None:
        """Its lost claims still count, since it may be waiting for its own dead worker's lease."""
        delay = (self._clock() - package["created_at"]) / 4
        await self._wait(package, min(max(delay, _SHORTEST_WAIT), _LONGEST_WAIT))

    async def _wait(self, package: Record, delay: timedelta, **fields: object) -> None:
        waiting = {"state": "pending", "due_at": self._clock() + delay, **fields}
        await self._update(package, {"$set": waiting, "$unset": {"claim": ""}})

    async def _build(self, package: Record) -> None:
        await self._update(package, {"$set": {"state": "running", "done": 0}})
        last_update: datetime | None = None

        async def progress(
            done: int, total: int, *, now: bool = False, also: Record | None = None
        ) -> None:
            nonlocal last_update
            if now or not last_update or abs(self._clock() - last_update) > _PROGRESS_INTERVAL:
                await self._update(
                    package, {"$set": {"done": done, "total": total, **(also or {})}}
                )
                last_update = self._clock()

        producer = self._producers[package["type"]]
        async with self._objects.upload(package["_id"]) as upload:
            count = await producer.produce(package, upload, progress)
            await self._end(package, self._completed(upload, count, producer.file_ttl))

    def _completed(self, upload: ObjectWriter, count: int, ttl: float) -> Record:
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
            "expires_at": now + timedelta(seconds=ttl),
        }

    async def _end(self, package: Record, fields: Record) -> None:
        async def also(ended: Record, session: Session) -> None:
            if "object" in fields:
                await self._objects.publish(fields["object"], session)
            await self._endings.announce(ended, session)

        update = {"$set": {"finished_at": self._clock()} | fields, "$unset": FINISHED}
        await self._update(package, update, also)

    async def _update(self, package: Record, update: Record, also: Also | None = None) -> None:
        if await self._packages.change(held(package), update, also) is None:
            raise ClaimLost


def _reason(error: Exception) -> str:
    if isinstance(error, Unproducible | ZipMismatch | ApiError):
        return str(error)
    log.error("a job failed", exc_info=error)
    return "internal error; the worker's log has it"
