"""Codes that sign a user in once, for an admin who has no password yet."""

import secrets
from datetime import timedelta

from datadownload import v1
from datadownload_services.account.store.tokens import digest
from datadownload_services.runtime.clock import Clock, timestamp
from datadownload_services.runtime.stores.mongo import Mongo, Session
from datadownload_services.runtime.stores.queries import Collection, index

_TTL = timedelta(hours=1)


class SignInCodes:
    def __init__(self, codes: Collection, clock: Clock) -> None:
        self._codes = codes
        self._clock = clock

    @classmethod
    async def open(cls, mongo: Mongo, clock: Clock) -> "SignInCodes":
        return cls(await mongo.collection("SignInCode", index("hash", "hash")), clock)

    async def issue(self, user_id: str, session: Session) -> v1.SignInCode:
        """A user has one code at most, so they need no sweep."""
        code, expires_at = secrets.token_urlsafe(32), self._clock() + _TTL
        record = {"hash": digest(code), "expires_at": expires_at}
        await self._codes.replace_one({"_id": user_id}, record, upsert=True, session=session)
        return v1.SignInCode(code=code, expire_time=timestamp(expires_at))

    async def use(self, code: str, session: Session) -> str:
        """The id of the user whom it signs in, or empty if it is not live."""
        live = {"hash": digest(code), "expires_at": {"$gt": self._clock()}}
        record = await self._codes.find_one_and_delete(live, session=session)
        return record["_id"] if record else ""

    async def withdraw(self, user_id: str, session: Session) -> None:
        await self._codes.delete_one({"_id": user_id}, session=session)
