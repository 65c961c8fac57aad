"""Audit entries and notifications, written with their cause and delivered at least once."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import datetime

from datadownload import v1
from datadownload.v1 import stubs
from datadownload_services.runtime.clock import Clock, timestamp
from datadownload_services.runtime.files import FileStream
from datadownload_services.runtime.ids import new_id
from datadownload_services.runtime.mongo import Collection, Mongo, Session, find, index

_BATCH = 500
_MAX_DETAIL = 512


def audit_entry(
    now: datetime, user: v1.User, action: str, target: str, detail: str = ""
) -> v1.AuditEntry:
    return v1.AuditEntry(
        id=new_id(now),
        time=timestamp(now),
        user_id=user.id,
        user=user.name,
        action=action,
        target=target,
        detail=detail[:_MAX_DETAIL],
    )


class Outbox:
    def __init__(self, events: Collection, accounts: stubs.AccountService, clock: Clock) -> None:
        self._events = events
        self._accounts = accounts
        self._clock = clock

    @classmethod
    async def open(
        cls, mongo: Mongo, service: str, accounts: stubs.AccountService, clock: Clock
    ) -> "Outbox":
        return cls(await mongo.collection(f"{service}Outbox", index("time", "at")), accounts, clock)

    async def audit(
        self,
        user: v1.User,
        action: str,
        target: str,
        detail: str = "",
        session: Session | None = None,
    ) -> None:
        entry = audit_entry(self._clock(), user, action, target, detail)
        await self.add(v1.Event(audit_entry=entry), session)

    async def notify(self, notification: v1.Notification, session: Session) -> None:
        event, now = v1.Event(notification=notification), self._clock()
        event.notification.id = new_id(now)
        event.notification.time.FromDatetime(now)
        await self.add(event, session)

    async def add(self, event: v1.Event, session: Session | None = None) -> None:
        await self._events.insert_one(
            {"at": self._clock(), "event": event.SerializeToString()}, session=session
        )

    async def audit_download(
        self, chunks: FileStream, read: v1.ReadOptions, user: v1.User, action: str, target: str
    ) -> AsyncGenerator[v1.FileChunk, None]:
        """Pass a file on, noting the download before its first byte leaves."""
        async with aclosing(chunks):
            async for chunk in chunks:
                if chunk.HasField("info") and not read.info_only:
                    part = chunk.info.range
                    detail = f" from byte {part.offset}" if part.offset else ""
                    await self.audit(user, action, target, chunk.info.name + detail)
                yield chunk

    async def deliver(self) -> None:
        while records := await find(self._events, {}, sort="at", limit=_BATCH):
            events = [v1.Event.FromString(record["event"]) for record in records]
            await self._accounts.record_events(v1.RecordEventsRequest(events=events))
            await self._events.delete_many({"_id": {"$in": [record["_id"] for record in records]}})
