"""Reads of task records."""

from collections.abc import Awaitable, Callable, Sequence

from datadownload import v1
from datadownload.errors import NotFound
from datadownload_services.runtime.ids import id_bounds
from datadownload_services.runtime.rpc.access import listed_for, visible_to
from datadownload_services.runtime.rpc.paging import MAX_PAGE_SIZE, Page
from datadownload_services.runtime.stores.mongo import Query, Record, find, literal_pattern
from datadownload_services.task.request.orders import check_description
from datadownload_services.task.states import DELETED, TASK_STATES
from datadownload_services.task.store.schema import Schema

# From a condition on task ids to the highest few that meet it, the highest first.
Candidates = Callable[[Record], Awaitable[list[str]]]

_NOT_DELETED = {"state": {"$ne": DELETED}}


def accessible(user: v1.User) -> Record:
    return {**_NOT_DELETED, **visible_to(user)}


class Tasks:
    def __init__(self, schema: Schema) -> None:
        self._tasks = schema.tasks
        self._site_lists = schema.site_lists

    async def get(self, task_id: str, user: v1.User) -> Record:
        task = await self._tasks.find_one({"_id": task_id, **accessible(user)})
        if task is None:
            raise NotFound(f"there is no task {task_id[:64]!r}")
        return task

    async def get_many(self, ids: Sequence[str], user: v1.User) -> list[Record]:
        """In the order of `ids`, each once."""
        found = await find(self._tasks, {"_id": {"$in": list(ids)}, **accessible(user)})
        by_id = {task["_id"]: task for task in found}
        return [by_id[task_id] for task_id in dict.fromkeys(ids) if task_id in by_id]

    async def running_among(self, ids: Sequence[str]) -> list[Record]:
        query = {"_id": {"$in": list(ids)}, "state": "running"}
        return await find(
            self._tasks, query, fields=["owner_id", "request_id", "refresh", "counts"], hint="_id_"
        )

    async def being_deleted(self) -> list[str]:
        return await self._tasks.distinct("_id", {"state": DELETED})

    async def page(
        self, request: v1.ListTasksRequest, user: v1.User
    ) -> tuple[Sequence[Record], str]:
        page = Page.of(request)
        query: Record = {**listed_for(user, request.all_users)}
        if state := TASK_STATES.name(request.state):
            query["state"] = state
        if request.description:
            pattern = literal_pattern(check_description(request.description))
            query["description"] = {"$regex": pattern, "$options": "i"}
        bounds = id_bounds(request.created_after, request.created_before, page.cursor)
        if site := request.site.strip():
            return await self.page_among(
                lambda ids: self._with_site(site, ids), bounds, query, page
            )
        return page.cut(await self._newest({**query, "_id": bounds}, page.probe), _id_of)

    async def page_among(
        self, candidates: Candidates, bounds: Record, query: Query, page: Page
    ) -> tuple[Sequence[Record], str]:
        found: list[Record] = []
        while len(found) < page.probe and (ids := await candidates(bounds)):
            found += await self._newest({**query, "_id": {"$in": ids}}, page.probe - len(found))
            bounds = {**bounds, "$lt": ids[-1]}
        return page.cut(found, _id_of)

    async def _newest(self, query: Query, limit: int) -> list[Record]:
        return await find(self._tasks, {**_NOT_DELETED, **query}, sort="-_id", limit=limit)

    async def _with_site(self, site: str, bounds: Record) -> list[str]:
        chunks = await find(
            self._site_lists,
            {"serials": site, "task_id": bounds},
            sort="-task_id",
            limit=MAX_PAGE_SIZE,
            fields=["task_id"],
        )
        return [chunk["task_id"] for chunk in chunks]


def _id_of(task: Record) -> str:
    return str(task["_id"])
