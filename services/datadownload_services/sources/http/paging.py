"""Walks a reply's pages, and makes sure that they are all there."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, replace
from typing import Any

from datadownload_services.kinds.batches import as_text
from datadownload_services.sources.http.client import HttpClient, Reply
from datadownload_services.sources.http.expressions import Expression
from datadownload_services.sources.http.requests import Request, RequestTemplate
from datadownload_services.sources.http.settings import PagingSettings
from datadownload_services.sources.source import Invalid, SourceError, WhileUploading
from datadownload_services.sources.templates import Values

MAX_PAGES = 100_000
# The waits before a later page is asked for again, so that one hiccup does not lose the others.
_RETRY_DELAYS = (0.2, 1.0)
_LONGEST_WAIT = 30


@dataclass(frozen=True)
class Page:
    reply: Any
    # By the kind's names.
    columns: dict[str, list[Any]]
    count: int


class Paging:
    def __init__(self, settings: PagingSettings | None, key: str) -> None:
        self._by = settings.by if settings else ""
        # What a request must use to say which page it wants.
        self.placeholders = [] if self._by in ("", "link") else [self._by]
        self._first = settings.first if settings else 1
        given = settings.model_dump(exclude={"by", "first"}, exclude_none=True) if settings else {}
        self._finds = {name: Expression(text, f"{key}.{name}") for name, text in given.items()}
        self._items = self._finds.pop("items", None)
        counts = self._by in ("page", "offset") or "total" in self._finds
        self.counts_rows = counts and not self._items
        self.start: Values = {"cursor": None, "page": self._first, "offset": 0}

    async def pages(
        self,
        client: HttpClient,
        template: RequestTemplate,
        values: Values,
        uploading: WhileUploading,
        read: Callable[[Any], Page],
    ) -> AsyncGenerator[Page, None]:
        request = template.request({**values, **self.start})
        reply = await client.json(request, uploading)
        asked, before, rows = {hash(request)}, None, 0
        totals: dict[str, int] = {}
        while reply:
            page = await asyncio.to_thread(read, reply.value)
            is_numbered = self._by in ("page", "offset")
            if is_numbered and page.count and page.columns == before:
                raise Invalid(f"the upstream's {self._by} does not advance")
            yield page
            count = len(self._items.find_list(reply.value)) if self._items else page.count
            before, rows = page.columns, rows + count
            if count or not totals:
                totals = self._totals(reply.value, required=bool(count))
            got = {"total": rows, "total_pages": len(asked) - (not count)}
            is_whole = totals and all(got[name] >= total for name, total in totals.items())
            if is_numbered and (is_whole or not count):
                break
            position = {"page": self._first + len(asked), "offset": rows}
            if not (following := self._following(request, reply, template, {**values, **position})):
                break
            if hash(request := following) in asked:
                raise Invalid(f"the upstream's {self._by} does not advance")
            asked.add(hash(request))
            if len(asked) > MAX_PAGES:
                raise Invalid(f"the upstream has more than {MAX_PAGES:,} pages")
            if not (reply := await _later_page(client, request, uploading)):
                got["total_pages"] = len(asked) - 1
        for name, total in totals.items():
            # An upstream without rows may still count one page.
            if got[name] < total and (rows or name == "total"):
                unit = "rows" if name == "total" else "pages"
                reason = f"the upstream ended after {got[name]:,} of {total:,} {unit}"
                raise Invalid(reason, retryable=True)

    def _following(
        self, request: Request, reply: Reply, template: RequestTemplate, values: Values
    ) -> Request | None:
        if self._by == "link":
            if reply.next_url and request.body and reply.next_url.origin() != request.url.origin():
                raise Invalid("the upstream links a request's body to another host")
            return replace(request, url=reply.next_url) if reply.next_url else None
        if reply.next_url and not self._by:
            raise Invalid('the upstream links to a next page; set paging = { by = "link" }')
        if self._by == "cursor":
            cursor = self._finds["next"].find(reply.value)
            if cursor is False or not as_text(cursor):
                return None
            values = {**values, "cursor": cursor if isinstance(cursor, int) else as_text(cursor)}
        return template.request(values) if self._by else None

    def _totals(self, reply: Any, *, required: bool) -> dict[str, int]:
        totals = {}
        for name in self._finds.keys() - {"next"}:
            text = as_text(self._finds[name].find(reply))
            if text.isdecimal() and len(text) < 20:
                totals[name] = int(text)
            elif required:
                raise self._finds[name].lacking("whole number", reply)
        return totals


async def _later_page(
    client: HttpClient, request: Request, uploading: WhileUploading
) -> Reply | None:
    for delay in _RETRY_DELAYS:
        try:
            return await client.json(request, uploading)
        except SourceError as error:
            if not error.retryable or error.retry_after > _LONGEST_WAIT:
                raise
            await asyncio.sleep(max(delay, error.retry_after))
    return await client.json(request, uploading)
