"""What every job passes on its way into the queue: the limits, and the double-submit check."""

import asyncio
import hashlib
import json
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from google.protobuf.message import Message
from pymongo import ReturnDocument

from datadownload import v1
from datadownload.errors import ResourceExhausted
from datadownload_services.package.store.packages import ACTIVE, MAIN_QUEUE, Packages, topic
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.ids import new_id
from datadownload_services.runtime.rpc.peers import request_id
from datadownload_services.runtime.settings import PackageSettings
from datadownload_services.runtime.stores.mongo import Collection, Mongo, Query, Record, Session
from datadownload_services.runtime.stores.requests import create_once
from datadownload_services.runtime.work.outbox import Outbox
from datadownload_services.runtime.work.queue import Queue
from datadownload_services.runtime.work.signals import Signals

_TWIN_WINDOW = timedelta(minutes=5)


class _Twin(Exception):
    def __init__(self, first: Record) -> None:
        self.first = first


class Admission:
    """Each admission writes one and the same record, so no two count the queue at once."""

    def __init__(
        self,
        *,
        mongo: Mongo,
        packages: Packages,
        turnstile: Collection,
        outbox: Outbox,
        queues: Mapping[str, Queue],
        signals: Signals,
        settings: PackageSettings,
        clock: Clock,
    ) -> None:
        self._mongo = mongo
        self._records = packages.records
        self._turnstile = turnstile
        self._outbox = outbox
        self._queues = queues
        self._signals = signals
        self._settings = settings
        self._clock = clock
        # Queueing here is cheaper than conflicting there.
        self._turn = asyncio.Lock()

    async def submit(
        self,
        user: v1.User,
        request: Message,
        given_id: str,
        *,
        asked: Mapping[str, Any],
        about: Mapping[str, Any],
    ) -> Record:
        """`asked` is all that decides the job's content, and `about` the rest of its record."""
        now = self._clock()
        package = {
            "_id": new_id(now),
            "state": "pending",
            "queue": MAIN_QUEUE,
            "owner_id": user.id,
            "owner": user.name,
            "fingerprint": hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest(),
            "total": 0,
            "done": 0,
            "created_at": now,
            "request_id": request_id(),
            "due_at": now,
            **asked,
            **about,
        }

        async def insert(record: Record) -> None:
            async with self._turn:
                await self._mongo.transaction(lambda session: self._insert(record, user, session))

        try:
            package = await create_once(self._records, package, given_id, request, insert)
        except _Twin as twin:
            return twin.first
        await self._queues[package["queue"]].wake()
        return package

    async def submit_again(self, condition: Query, user: v1.User) -> Record | None:
        """None if no job meets the condition."""
        again = {"state": "pending", "done": 0, "request_id": request_id(), "due_at": self._clock()}
        gone = dict.fromkeys(("error", "finished_at", "faults", "dead_letter"), "")

        async def steps(session: Session) -> Record | None:
            await self._pass_turnstile(session)
            package: Record | None = await self._records.find_one_and_update(
                condition,
                {"$set": again, "$unset": gone},
                return_document=ReturnDocument.AFTER,
                session=session,
            )
            if package:
                await self._admit(package, user, "retry", session)
            return package

        async with self._turn:
            package = await self._mongo.transaction(steps)
        if package:
            await self._signals.send(topic(package["_id"]))
            await self._queues[package["queue"]].wake()
        return package

    async def _insert(self, package: Record, user: v1.User, session: Session) -> None:
        await self._pass_turnstile(session)
        # First, so that a repeated request id is answered even while the queue is full.
        await self._records.insert_one(package, session=session)
        twins = {
            "owner_id": user.id,
            "state": {"$in": ACTIVE},
            "fingerprint": package["fingerprint"],
            "created_at": {"$gt": package["created_at"] - _TWIN_WINDOW},
            "_id": {"$ne": package["_id"]},
        }
        if first := await self._records.find_one(twins, session=session):
            raise _Twin(first)
        await self._admit(package, user, "create", session)

    async def _pass_turnstile(self, session: Session) -> None:
        await self._turnstile.update_one(
            {"_id": "admission"}, {"$inc": {"count": 1}}, upsert=True, session=session
        )

    async def _admit(self, package: Record, user: v1.User, verb: str, session: Session) -> None:
        """The counts include the job itself. Raising leaves no trace of it."""
        unfinished = {"owner_id": package["owner_id"], "state": {"$in": ACTIVE}}
        most = self._settings.max_unfinished_per_user
        if await self._records.count_documents(unfinished, session=session) > most:
            problem = f"{package['owner']} has {most:,} unfinished jobs; wait for one, or cancel it"
            raise ResourceExhausted(problem, reason="TOO_MANY_JOBS")
        most = self._settings.max_waiting
        waiting, in_its_queue = {"state": "pending"}, {"queue": package["queue"]}
        # One may always wait in each queue, or a full one would shut out the others.
        if (
            await self._records.count_documents(waiting, session=session) > most
            and await self._records.count_documents(waiting | in_its_queue, session=session) > 1
        ):
            problem = f"{most:,} jobs are waiting already; try again shortly"
            raise ResourceExhausted(problem, reason="QUEUE_FULL")
        await self._outbox.audit(
            user, f"package.{verb}", package["_id"], package["file_name"], session
        )
