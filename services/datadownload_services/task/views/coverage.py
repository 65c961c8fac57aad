"""The site-by-day grid of a task's outcomes."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from datetime import date

from datadownload import v1
from datadownload_services.kinds.days import dates_between
from datadownload_services.runtime import logical_paths
from datadownload_services.runtime.rpc.paging import Page, make_token
from datadownload_services.runtime.stores.mongo import Record
from datadownload_services.task.request.orders import Orders
from datadownload_services.task.states import ITEM_STATES, summed_up
from datadownload_services.task.store.items import Items, has_document
from datadownload_services.task.store.schema import key_of
from datadownload_services.task.views.remarks import Remarks, is_deleted

_BATCH = 5000
# A page ends with the site that takes it past this many items.
_MAX_ITEMS = 50_000


class Coverage:
    def __init__(self, items: Items, orders: Orders, remarks: Remarks) -> None:
        self._remarks = remarks
        self._items = items
        self._orders = orders

    async def page(self, task: Record, request: v1.GetTaskCoverageRequest) -> v1.TaskCoverage:
        page, grid = Page.of(request), v1.TaskCoverage()
        if self._orders.has_days(task):
            first, last = map(date.fromisoformat, (task["start_date"], task["end_date"]))
            grid.dates.extend(day.isoformat() for day in dates_between(first, last))
        item_count, last_key = 0, ""
        async with aclosing(self._by_site(request, page.cursor)) as sites:
            async for of_site in sites:
                if len(grid.sites) == page.size or item_count >= _MAX_ITEMS:
                    grid.next_page_token = make_token(last_key)
                    break
                grid.sites.append(_row(of_site, grid.dates))
                item_count += len(of_site)
                last_key = key_of(of_site[-1])
        return grid

    async def _by_site(
        self, request: v1.GetTaskCoverageRequest, after: str
    ) -> AsyncGenerator[list[Record], None]:
        # A site that failed validation has no kind, and shows under every filter.
        query = {"kind": {"$in": [request.kind, ""]}} if request.kind else {}
        fields = ["state", "date", "kind", "failure.reason", "document_id", "file_count"]
        of_site: list[Record] = []
        while batch := await self._items.after(request.id, after, query, _BATCH, fields):
            having = [item for item in batch if has_document(item)]
            remarks = await self._remarks.of((i["document_id"] for i in having), only_troubled=True)
            for item in having:
                if remark := remarks.get(item["document_id"]):
                    is_its_own = remark.empty or item["state"] != "skipped"
                    item["doubtful"] = bool(remark.doubts and is_its_own)
                    item["state"] = "deleted" if is_deleted(remark) else item["state"]
            for item in batch:
                if of_site and _site_of(item) != _site_of(of_site[0]):
                    yield of_site
                    of_site = []
                of_site.append(item)
            after = key_of(batch[-1])
        if of_site:
            yield of_site


def _site_of(item: Record) -> str:
    return key_of(item).partition("/")[0]


def _row(items: Sequence[Record], dates: Sequence[str]) -> v1.SiteCoverage:
    states = defaultdict[str, set[str]](set)
    for item in items:
        states[item["date"]].add(item["state"])

    def cell(day: str) -> v1.ItemState.ValueType:
        return ITEM_STATES.value(summed_up(states[day]) if day in states else "")

    first, doubtful = items[0], {item["date"] for item in items if item.get("doubtful")}
    return v1.SiteCoverage(
        site=logical_paths.split(_site_of(first))[0],
        days=map(cell, dates),
        doubtful_days=[position for position, day in enumerate(dates) if day in doubtful],
        undated=cell(""),
        reason=first["failure"]["reason"]
        if not first["kind"] and first["state"] == "failed"
        else "",
    )
