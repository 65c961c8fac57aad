"""Which documents, and whose data, each ZIP of tasks holds. It outlasts the tasks."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta

from datadownload import v1
from datadownload_services.kinds.kind import Kind
from datadownload_services.runtime.clock import utc_now
from datadownload_services.runtime.settings import PackageSettings
from datadownload_services.runtime.stores.mongo import Mongo
from datadownload_services.runtime.stores.queries import Collection, index

# Far beyond the time from a job's first page to its end.
_MARGIN = timedelta(days=30)

NotePacked = Callable[[Sequence[v1.TaskDocument]], Awaitable[None]]


class Holdings:
    """By the key of the ZIP's object, which is new for each attempt at it."""

    def __init__(self, records: Collection, ttl: timedelta) -> None:
        self._records = records
        self._ttl = ttl

    @classmethod
    async def open(cls, mongo: Mongo, settings: PackageSettings) -> "Holdings":
        records = await mongo.collection(
            "PackageHolding",
            index("object", "object", "kind"),
            index("expiry", "expires_at", expireAfterSeconds=0),
        )
        return cls(records, timedelta(seconds=settings.file_ttl) + _MARGIN)

    async def add(self, key: str, files: Sequence[v1.TaskDocument]) -> None:
        for kind in {file.kind for file in files}:
            await self._records.insert_one(
                {
                    "object": key,
                    "kind": kind,
                    "subjects": list({f.device or f.site for f in files if f.kind == kind}),
                    "documents": list({f.document_id for f in files if f.kind == kind}),
                    "expires_at": utc_now() + self._ttl,
                }
            )

    async def has_any(self, key: str, document_ids: Sequence[str]) -> bool:
        query = {"object": key, "documents": {"$in": list(document_ids)}}
        return bool(await self._records.find_one(query, ["_id"]))

    async def forbidden(self, key: str, kind: Kind, user: v1.User) -> str | None:
        """A site or device whose data of this kind the user may not have."""
        if (granted := kind.granted_to(user)) is None:
            return None
        others = {"subjects": {"$elemMatch": {"$nin": granted}}}
        found = await self._records.find_one({"object": key, "kind": kind.name, **others}, others)
        return found["subjects"][0] if found else None
