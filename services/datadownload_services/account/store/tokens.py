"""Users' tokens. Only a hash of each is kept."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import timedelta
from typing import Literal

from datadownload import v1
from datadownload_services.runtime.clock import Clock, timestamp
from datadownload_services.runtime.ids import new_id
from datadownload_services.runtime.rpc.paging import Page
from datadownload_services.runtime.rpc.tokens import USER_TOKEN_PREFIX
from datadownload_services.runtime.stores.mongo import (
    Collection,
    Mongo,
    Query,
    Record,
    Session,
    aggregate,
    find,
    index,
)

Origin = Literal["api", "sign_in", "operator"]


class Tokens:
    def __init__(self, tokens: Collection, clock: Clock) -> None:
        self._tokens = tokens
        self._clock = clock

    @classmethod
    async def open(cls, mongo: Mongo, clock: Clock) -> "Tokens":
        tokens = await mongo.collection(
            "Token",
            index("hash", "hash", unique=True),
            index("user", "user_id", "_id"),
            index("expiry", "expires_at", expireAfterSeconds=0),
        )
        return cls(tokens, clock)

    async def issue(
        self,
        user_id: str,
        origin: Origin,
        label: str,
        ttl: timedelta | None,
        session: Session,
        makers: Sequence[str] = (),
    ) -> v1.IssuedToken:
        """It ends when any of its `makers` is revoked."""
        now, secret = self._clock(), USER_TOKEN_PREFIX + secrets.token_urlsafe(32)
        record: Record = {
            "_id": new_id(now),
            "hash": digest(secret),
            "user_id": user_id,
            "origin": origin,
            "label": label,
            "makers": makers,
            "created_at": now,
        }
        if ttl:
            record["expires_at"] = now + ttl
        await self._tokens.insert_one(record, session=session)
        expires = timestamp(record.get("expires_at"))
        return v1.IssuedToken(token=secret, id=record["_id"], expire_time=expires)

    async def with_holder(self, query: Query, users: Collection) -> Record | None:
        """A live token with its `user`, in one round trip since every call needs both."""
        join = {"from": users.name, "localField": "user_id", "foreignField": "_id", "as": "user"}
        match = {**query, **self._live()}
        found = await aggregate(
            self._tokens, {"$match": match}, {"$lookup": join}, {"$unwind": "$user"}
        )
        return next(iter(found), None)

    async def line_of(self, token_id: str, session: Session) -> list[str] | None:
        """A live token's id and its makers'. It writes, so a revocation comes before or after."""
        record = await self._tokens.find_one_and_update(
            {"_id": token_id, **self._live()}, {"$inc": {"made": 1}}, session=session
        )
        return [*record.get("makers", ()), token_id] if record else None

    async def page(self, user_id: str, page: Page) -> v1.ListTokensResponse:
        query = {"user_id": user_id, "_id": {"$lt": page.cursor or "g"}, **self._live()}
        found = await find(self._tokens, query, sort="-_id", limit=page.probe)
        records, token = page.cut(found, lambda record: record["_id"])
        return v1.ListTokensResponse(tokens=map(token_message, records), next_page_token=token)

    async def revoke(self, user_id: str, session: Session, **which: str) -> bool:
        """All of the user's, or those that match and the ones that they made."""
        own = {"user_id": user_id}
        ids = await self._tokens.distinct("_id", own | which, session=session)
        ended = {"$or": [{"_id": {"$in": ids}}, {"makers": {"$in": ids}}]}
        await self._tokens.delete_many(own | ended, session=session)
        return bool(ids)

    async def end_within(
        self, user_id: str, origin: Origin, left: timedelta, session: Session
    ) -> None:
        """For a rotation, which leaves the tokens that they made."""
        await self._tokens.update_many(
            {"user_id": user_id, "origin": origin},
            {"$min": {"expires_at": self._clock() + left}},
            session=session,
        )

    def _live(self) -> Record:
        return {"expires_at": {"$not": {"$lte": self._clock()}}}


def digest(secret: str) -> str:
    # 256 random bits cannot be guessed, so a fast hash is enough.
    return hashlib.sha256(secret.encode()).hexdigest()


def token_message(record: Record) -> v1.Token:
    return v1.Token(
        id=record["_id"],
        label=record["label"],
        sign_in=record["origin"] == "sign_in",
        operator=record["origin"] == "operator",
        create_time=timestamp(record["created_at"]),
        expire_time=timestamp(record.get("expires_at")),
    )
