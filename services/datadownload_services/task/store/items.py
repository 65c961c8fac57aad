"""Items and their file attempts: how they are made, read and shown."""

from collections.abc import Sequence

from datadownload import v1
from datadownload.errors import NotFound
from datadownload_services.kinds.days import parse_date
from datadownload_services.runtime import logical_paths
from datadownload_services.runtime.clock import timestamp
from datadownload_services.runtime.rpc.paging import MAX_PAGE_SIZE, Page
from datadownload_services.runtime.stores.mongo import Query, Record, find, matching
from datadownload_services.task.naming import item_key
from datadownload_services.task.states import ITEM_STATES
from datadownload_services.task.store.schema import Schema, below, key_of

# An item refers to its document once it has the document's outcome, or any of its files.
_REFERS = {"$or": [{"state": {"$in": ["success", "skipped"]}}, {"file_count": {"$gt": 0}}]}
_OUTCOMES = {
    v1.FETCH_RESULT_UNCHANGED: "unchanged",
    v1.FETCH_RESULT_REVISED: "revised",
    v1.FETCH_RESULT_HELD: "kept",
}


def new_item(task_id: str, unit: v1.Unit, **fields: object) -> Record:
    return {
        "_id": f"{task_id}/{item_key(unit)}",
        "task_id": task_id,
        "state": "pending",
        "kind": unit.kind,
        "date": unit.date,
        "unit": unit.SerializeToString(),
        **fields,
    }


def has_document(item: Record) -> bool:
    return item["state"] in ("success", "skipped") or bool(item.get("file_count"))


def unit_of(item: Record) -> v1.Unit:
    return v1.Unit.FromString(item["unit"])


def ended_with(document: v1.Document, *, reused: bool) -> Record:
    """The fields of an item that has got its document."""
    outcome = "reused" if reused else _OUTCOMES.get(document.fetch_result, "fetched")
    return {
        "state": "skipped" if document.empty else "success",
        "outcome": "no_data" if document.empty else outcome,
        "revision": document.revision,
        "held_revision": 0 if reused else document.held_revision,
        "reused": reused,
        "document_id": document.id,
        "final": document.state == v1.DOCUMENT_STATE_FROZEN,
        "row_count": document.row_count,
        "file_count": 0 if document.empty else 1,
    }


def item_message(item: Record) -> v1.Item:
    unit = unit_of(item)
    return v1.Item(
        key=key_of(item),
        state=ITEM_STATES.value(item["state"]),
        kind=unit.kind,
        site=unit.site,
        device=unit.device,
        date=unit.date,
        sub_type=unit.sub_type,
        dev_type=unit.dev_type if unit.HasField("dev_type") else None,
        document_id=item.get("document_id", ""),
        outcome=item.get("outcome", ""),
        row_count=item.get("row_count", 0),
        final=item.get("final", False),
        automatic_attempts=item.get("attempts", 0),
        manual_attempts=item.get("manual_attempts", 0),
        last_failure=failure_of(item),
        file_count=item.get("file_count", 0),
        failed_file_count=item.get("failed_file_count", 0),
        logical_path=item.get("path", ""),
        revision=item.get("revision", int(has_document(item))),
        held_revision=item.get("held_revision", 0),
    )


def attempt_message(attempt: Record) -> v1.FileAttempt:
    return v1.FileAttempt(
        file=v1.ListedFile(ids=attempt["ids"], name=attempt["name"]),
        state=ITEM_STATES.value(attempt["state"]),
        outcome=attempt.get("outcome", ""),
        automatic_attempts=attempt.get("attempts", 0),
        manual_attempts=attempt.get("manual_attempts", 0),
        last_failure=failure_of(attempt),
    )


def failure_of(record: Record) -> v1.Failure | None:
    if failure := record.get("failure"):
        time = timestamp(failure["at"])
        return v1.Failure(stage=failure["stage"], reason=failure["reason"], time=time)
    return None


class Items:
    def __init__(self, schema: Schema) -> None:
        self._items = schema.items
        self._attempts = schema.attempts

    async def page(self, request: v1.ListItemsRequest, page: Page) -> tuple[Sequence[Record], str]:
        if request.date:
            parse_date(request.date, "date")
        state = ITEM_STATES.name(request.state)
        query = matching(date=request.date, kind=request.kind)
        # Only the documents know whether they were deleted.
        query |= _REFERS if state == "deleted" else matching(state=state)
        if request.site:
            query["$and"] = [{"_id": below(f"{request.id}/{logical_paths.join(request.site)}")}]
        return page.cut(await self.after(request.id, page.cursor, query, page.probe), key_of)

    async def after(
        self, task_id: str, key: str, query: Query, limit: int, fields: Sequence[str] | None = None
    ) -> list[Record]:
        query = {**query, "_id": below(task_id, key)}
        return await find(self._items, query, sort="_id", limit=limit, fields=fields)

    async def by_id(self, ids: Sequence[str]) -> dict[str, Record]:
        return {item["_id"]: item for item in await find(self._items, {"_id": {"$in": ids}})}

    async def attempts_of(self, item: Record) -> list[Record]:
        return await find(self._attempts, {"_id": below(item["_id"])})

    async def failed_attempts(self, task_id: str, after: str, limit: int) -> list[Record]:
        query = {"state": "failed", "_id": below(task_id, after)}
        return await find(self._attempts, query, sort="_id", limit=limit)

    async def attempts_page(
        self, request: v1.ListFileAttemptsRequest
    ) -> tuple[Sequence[Record], str]:
        page, item_id = Page.of(request), f"{request.id}/{request.item_key}"
        if not await self.by_id([item_id]):
            raise NotFound(f"the task has no item {request.item_key[:200]!r}")
        query = {"_id": below(item_id, page.cursor)}
        found = await find(self._attempts, query, sort="_id", limit=page.probe)
        return page.cut(found, lambda attempt: attempt["_id"].removeprefix(f"{item_id}/"))

    async def tasks_referring(self, document_id: str, bounds: Record) -> list[str]:
        query = {"document_id": document_id, "task_id": bounds, **_REFERS}
        found = await find(
            self._items, query, sort="-task_id", limit=MAX_PAGE_SIZE, fields=["task_id"]
        )
        return [item["task_id"] for item in found]

    async def referred_to(self, document_ids: Sequence[str], ignored_tasks: list[str]) -> set[str]:
        query = {"document_id": {"$in": document_ids}, "task_id": {"$nin": ignored_tasks}}
        return set(await self._items.distinct("document_id", {**query, **_REFERS}))
