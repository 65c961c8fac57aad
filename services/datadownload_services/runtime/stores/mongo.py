"""MongoDB. This is the only module that knows motor."""

import asyncio
import itertools
import random
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeAlias, TypeVar
from urllib.parse import urlsplit

from motor.motor_asyncio import (
    AsyncIOMotorClient,
    AsyncIOMotorClientSession,
    AsyncIOMotorCollection,
)
from pymongo import IndexModel
from pymongo.errors import ConfigurationError, OperationFailure, PyMongoError

from datadownload_services.runtime.settings import StartupError

T = TypeVar("T")

Record: TypeAlias = dict[str, Any]
Query: TypeAlias = Mapping[str, Any]
Collection: TypeAlias = AsyncIOMotorCollection[Record]
Session: TypeAlias = AsyncIOMotorClientSession

EXISTS = {"$exists": True}

_COMMIT_RETRIES = 3
_NO_SUCH_TRANSACTION, _TRANSIENT = 251, "TransientTransactionError"


class Mongo:
    def __init__(self, client: AsyncIOMotorClient[Record], app_name: str) -> None:
        self._client = client
        self._app_name = app_name
        self._database = client.get_default_database()

    async def collection(self, name: str, *indexes: IndexModel) -> Collection:
        """Open one of our collections, creating the indexes that it lacks."""
        collection = self._database[f"DataDownload{name}"]
        try:
            # Any index creates the collection, which racing transactions cannot do.
            await collection.create_indexes(list(indexes) or [index("_id_", "_id")])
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
            for _ in range(_COMMIT_RETRIES):
                try:
                    return await session.with_transaction(run)
                except OperationFailure as error:
                    # motor does not retry a transaction that was ended just before its commit.
                    if error.code != _NO_SUCH_TRANSACTION or not error.has_error_label(_TRANSIENT):
                        raise
            return await session.with_transaction(run)

    async def end_stalled_transactions(self, idle_for: float) -> None:
        """MongoDB keeps the locks of a client that died or stalled for a minute or more.

        Only this product's transactions on this database are ended, which needs no privilege. A
        client that was merely slow runs its transaction again.
        """
        admin = self._client.admin
        ours = {
            "appName": self._app_name,
            "type": "idleSession",
            "transaction.timeInactiveMicros": {"$gt": idle_for * 1_000_000},
        }
        stages: list[Query] = [{"$currentOp": {"idleSessions": True}}, {"$match": ours}]
        if stalled := await admin.aggregate(stages).to_list(None):
            await admin.command("killSessions", [{"id": each["lsid"]["id"]} for each in stalled])

    async def ping(self) -> None:
        await self._database.command("ping")


@asynccontextmanager
async def connect_mongo(url: str) -> AsyncIterator[Mongo]:
    try:
        app_name = f"datadownload{urlsplit(url).path[:64]}"
        client: AsyncIOMotorClient[Record] = AsyncIOMotorClient(
            url,
            appname=app_name,
            tz_aware=True,
            serverSelectionTimeoutMS=10_000,
            socketTimeoutMS=90_000,
        )
    except (PyMongoError, ValueError) as error:
        raise StartupError(f"mongodb_url is not valid: {error}") from None
    try:
        yield await _checked(client, app_name)
    finally:
        client.close()


async def _checked(client: AsyncIOMotorClient[Record], app_name: str) -> Mongo:
    try:
        mongo = Mongo(client, app_name)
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
