"""Password hashes, and the pause that follows repeated wrong guesses."""

import asyncio
import math
import secrets
from datetime import timedelta

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from datadownload.errors import ResourceExhausted
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.stores.mongo import Collection, Mongo, index

_FREE_GUESSES = 5
_LONGEST_PAUSE = 300
_REMEMBERED = timedelta(hours=1)


def pause_after(guesses: int) -> timedelta:
    over = min(guesses - _FREE_GUESSES, 16)
    return timedelta(seconds=0 if over < 0 else min(2**over, _LONGEST_PAUSE))


class Passwords:
    def __init__(self, guesses: Collection, clock: Clock) -> None:
        self._guesses = guesses
        self._clock = clock
        self._hasher = PasswordHasher()
        # Each hash takes 64 MiB.
        self._hashing = asyncio.Semaphore(2)

    @classmethod
    async def open(cls, mongo: Mongo, clock: Clock) -> "Passwords":
        expiry = index("expiry", "next_at", expireAfterSeconds=int(_REMEMBERED.total_seconds()))
        return cls(await mongo.collection("PasswordGuess", expiry), clock)

    async def hash(self, password: str) -> str:
        async with self._hashing:
            return await asyncio.to_thread(self._hasher.hash, password)

    async def matches(self, name_key: str, password: str, stored: str | None) -> bool:
        """Takes as long, and is limited alike, whether or not there is such a user."""
        await self._count_guess(name_key)
        if stored is None:
            await self.hash(secrets.token_hex())
            return False
        try:
            async with self._hashing:
                await asyncio.to_thread(self._hasher.verify, stored, password)
        except VerificationError:
            return False
        await self.forget_guesses(name_key)
        return True

    async def forget_guesses(self, name_key: str) -> None:
        await self._guesses.delete_one({"_id": name_key})

    async def _count_guess(self, name_key: str) -> None:
        """A guess counts before it is checked, so that guessing in parallel gains nothing."""
        while True:
            now = self._clock()
            before = await self._guesses.find_one_and_update(
                {"_id": name_key},
                {"$setOnInsert": {"count": 0, "next_at": now}},
                upsert=True,
                return_document=True,
            )
            if before["count"] >= _FREE_GUESSES and before["next_at"] > now:
                wait = math.ceil((before["next_at"] - now).total_seconds())
                raise ResourceExhausted(
                    f"too many wrong passwords; try again in {wait} s",
                    metadata={"retryAfter": str(wait)},
                )
            count = before["count"] + 1
            change = {"$set": {"count": count, "next_at": now + pause_after(count)}}
            if (await self._guesses.update_one(before, change)).matched_count:
                return
