"""MongoDB. This is the only module that knows motor."""

import asyncio
import itertools
import random
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeAlias, TypeVar

from motor.motor_asyncio import (
    AsyncIOMotorClient,
    AsyncIOMotorClientSession,
    AsyncIOMotorCollection,
)
from pymongo import IndexModel
from pymongo.errors import ConfigurationError, PyMongoError

from datadownload_services.runtime.settings import StartupError

T = TypeVar("T")

Record: TypeAlias = dict[str, Any]
Query: TypeAlias = Mapping[str, Any]
Collection: TypeAlias = AsyncIOMotorCollection[Record]
Session: TypeAlias = AsyncIOMotorClientSession

EXISTS = {"$exists": True}


class Mongo:
    def __init__(self, client: AsyncIOMotorClient[Record]) -> None:
        self._client = client
        self._database = client.get_default_database()

    async def collection(self, name: str, *indexes: IndexModel) -> Collection:
        """Open one of our collections, creating the indexes that it lacks."""
        collection = self._database[f"DataDownload{name}"]
        try:
            await collection.create_indexes(list(indexes))
        except PyMongoError as error:
            raise StartupError(f"cannot index {collection.name} in MongoDB: {error}") from None
        return collection

    async def transaction(self, steps: Callable[[Session], Awaitable[T]]) -> T:
        """Run `steps` atomically. They run again after a conflict, so they only touch MongoDB."""

        tries = itertools.count()

        async def run(session: Session) -> T:
            # motor retries at once, which would spin for as long as the other transaction runs.
            if conflicts := next(tries):
                await asyncio.sleep(random.uniform(0, 0.002 * 2 ** min(conflicts, 5)))
            return await steps(session)

        async with await self._client.start_session() as session:
            result: T = await session.with_transaction(run)
            return result

    async def ping(self) -> None:
        await self._database.command("ping")


@asynccontextmanager
async def connect_mongo(url: str) -> AsyncIterator[Mongo]:
    try:
        client: AsyncIOMotorClient[Record] = AsyncIOMotorClient(
            url, tz_aware=True, serverSelectionTimeoutMS=10_000, socketTimeoutMS=90_000
        )
    except (PyMongoError, ValueError) as error:
        raise StartupError(f"mongodb_url is not valid: {error}") from None
    try:
        yield await _checked(client)
    finally:
        client.close()


async def _checked(client: AsyncIOMotorClient[Record]) -> Mongo:
    try:
        mongo = Mongo(client)
    except ConfigurationError:
        raise StartupError(
            "mongodb_url names no database: end it in one, as in mongodb://HOST/datadownload"
        ) from None
    try:
        hello = await client.admin.command("hello")
    except PyMongoError as error:
        raise StartupError(f"cannot use MongoDB: {str(error).partition(', Timeout')[0]}") from None
    if "setName" not in hello and hello.get("msg") != "isdbgrid":
        raise StartupError("MongoDB must be a replica set, which transactions need")
    return mongo


def index(name: str, *fields: str, **options: Any) -> IndexModel:
    return IndexModel([(field, 1) for field in fields], name=name, **options)


def sparse_index(name: str, *fields: str, having: str, **options: Any) -> IndexModel:
    """An index of only those records that have one field."""
    return index(name, *fields, partialFilterExpression={having: EXISTS}, **options)


async def find(
    collection: Collection,
    query: Query,
    *,
    limit: int = 0,
    sort: str | Sequence[str] = (),
    fields: Sequence[str] | Mapping[str, bool] | None = None,
    hint: str | None = None,
    session: Session | None = None,
) -> list[Record]:
    """Read the matching records in one go. A sort field that starts with "-" descends."""
    order = [
        (field.removeprefix("-"), -1 if field.startswith("-") else 1)
        for field in ([sort] if isinstance(sort, str) else sort)
    ]
    cursor = collection.find(
        query,
        fields,
        sort=order or None,
        limit=limit,
        batch_size=limit or 10_000,
        hint=hint,
        session=session,
    )
    return await cursor.to_list(None)


async def aggregate(
    collection: Collection, *stages: Query, session: Session | None = None, **options: Any
) -> list[Record]:
    return await collection.aggregate(list(stages), session=session, **options).to_list(None)


def matching(**fields: object) -> Record:
    """Equality conditions, leaving out filters that were not given."""
    return {name: value for name, value in fields.items() if value is not None and value != ""}


def starting_with(prefix: str) -> dict[str, str]:
    """A condition on strings that uses an index. The prefix ends in an ASCII separator."""
    return {"$gte": prefix, "$lt": prefix[:-1] + chr(ord(prefix[-1]) + 1)}


def literal_pattern(text: str) -> str:
    return re.escape(text).replace("\0", r"\x00")
