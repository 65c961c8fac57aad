"""Following page tokens."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from typing import Protocol, TypeVar

from datadownload import v1
from datadownload.errors import DataLoss

PAGE_SIZE = 1000


class _Request(Protocol):
    page_token: str


class _Page(Protocol):
    next_page_token: str


Request = TypeVar("Request", bound=_Request)
Page = TypeVar("Page", bound=_Page)
Row = TypeVar("Row")


async def pages(
    call: Callable[[Request], Awaitable[Page]], request: Request
) -> AsyncGenerator[Page, None]:
    while True:
        page = await call(request)
        yield page
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


async def rows(
    call: Callable[[Request], Awaitable[Page]],
    request: Request,
    rows_of: Callable[[Page], Iterable[Row]],
) -> AsyncGenerator[Row, None]:
    async for page in pages(call, request):
        for row in rows_of(page):
            yield row


async def archive_members(
    call: Callable[[Request], Awaitable[v1.ArchiveListing]], request: Request
) -> AsyncGenerator[v1.ArchiveEntry, None]:
    async for page in pages(call, request):
        for entry in page.entries:
            yield entry
        if page.damage:
            raise DataLoss(f"the rest of the archive cannot be read: {page.damage}")
