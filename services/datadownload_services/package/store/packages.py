"""Package records: every query, and the indexes."""

from collections.abc import Awaitable, Callable, Sequence

from pymongo import ReturnDocument

from datadownload import v1
from datadownload.errors import NotFound
from datadownload_services.runtime.enums import ShortNames
from datadownload_services.runtime.ids import id_bounds
from datadownload_services.runtime.rpc.access import listed_for, visible_to
from datadownload_services.runtime.rpc.paging import Page
from datadownload_services.runtime.stores.mongo import (
    Collection,
    Mongo,
    Query,
    Record,
    Session,
    find,
    index,
    matching,
    sparse_index,
)
from datadownload_services.runtime.stores.requests import REQUEST_INDEX
from datadownload_services.runtime.work.claims import CLAIM_INDEX, DUE_INDEX
from datadownload_services.runtime.work.signals import Signals

PACKAGE_STATES = ShortNames(v1.PackageState, v1.PACKAGE_STATE_UNSPECIFIED)
PACKAGE_TYPES = ShortNames(v1.PackageType, v1.PACKAGE_TYPE_UNSPECIFIED)
ACTIVE = ("pending", "running")
# Of every job that is not an extract.
MAIN_QUEUE = "packages"

# Only the worker needs the chosen paths, which may be megabytes.
_WITHOUT_PATHS = {"paths": False}

Also = Callable[[Record, Session], Awaitable[object]]


def topic(package_id: str) -> str:
    """Signalled whenever the package changes."""
    return f"package:{package_id}"


def made_as(user: v1.User) -> Record:
    """The field with the rights that a package's file was made with, and that its reader needs."""
    rights = v1.User(admin=user.admin, grants=user.grants, division=user.division)
    return {"made_as": rights.SerializeToString()}


class Packages:
    def __init__(self, mongo: Mongo, records: Collection, signals: Signals) -> None:
        self.records = records
        self._mongo = mongo
        self._signals = signals

    @classmethod
    async def open(cls, mongo: Mongo, signals: Signals) -> "Packages":
        records = await mongo.collection(
            "Package",
            index("owner", "owner_id", "_id"),
            index("state", "state", "_id"),
            sparse_index("expiry", "state", "expires_at", having="expires_at"),
            sparse_index("dead", "dead_letter", "_id", having="dead_letter"),
            CLAIM_INDEX,
            DUE_INDEX,
            REQUEST_INDEX,
        )
        return cls(mongo, records, signals)

    async def get(self, package_id: str, user: v1.User) -> Record:
        package = await self.records.find_one(
            {"_id": package_id, **visible_to(user)}, _WITHOUT_PATHS
        )
        if package is None:
            raise NotFound(f"there is no package {package_id[:64]!r}")
        return package

    async def page(
        self, request: v1.ListPackagesRequest, user: v1.User
    ) -> tuple[Sequence[Record], str]:
        page = Page.of(request)
        query = {
            "_id": id_bounds(request.created_after, request.created_before, page.cursor),
            **listed_for(user, request.all_users),
            **matching(
                state=PACKAGE_STATES.name(request.state),
                type=PACKAGE_TYPES.name(request.type, "type"),
            ),
            **({"dead_letter": True} if request.dead_letters else {}),
        }
        found = await find(
            self.records, query, sort="-_id", limit=page.probe, fields=_WITHOUT_PATHS
        )
        return page.cut(found, lambda package: package["_id"])

    async def change(
        self, condition: Query, update: Query, also: Also | None = None
    ) -> Record | None:
        """`also` shares the transaction. None if no package meets the condition."""

        async def steps(session: Session | None) -> Record | None:
            package: Record | None = await self.records.find_one_and_update(
                condition,
                update,
                _WITHOUT_PATHS,
                return_document=ReturnDocument.AFTER,
                session=session,
            )
            if package and also and session:
                await also(package, session)
            return package

        if package := await (self._mongo.transaction(steps) if also else steps(None)):
            await self._signals.send(topic(package["_id"]))
        return package

    async def remove(self, package: Record, also: Also) -> bool:
        """False if the package has changed its state since it was read."""

        async def steps(session: Session) -> bool:
            condition = {"_id": package["_id"], "state": package["state"]}
            removed = (await self.records.delete_one(condition, session=session)).deleted_count
            if removed:
                await also(package, session)
            return bool(removed)

        return await self._mongo.transaction(steps)
