"""A task's items, as their documents stand now."""

from datadownload import v1
from datadownload_services.runtime.rpc.paging import MAX_PAGE_SIZE, Page, make_token, read_token
from datadownload_services.task.store.items import Items
from datadownload_services.task.views.messages import item_message
from datadownload_services.task.views.remarks import Remarks

# A search for what only the documents know gives what it has after this many batches.
_MAX_BATCHES = 50


async def list_items(
    request: v1.ListItemsRequest, items: Items, remarks: Remarks
) -> v1.ListItemsResponse:
    page, found, token = Page.of(request), list[v1.Item](), ""
    is_search = request.doubtful or request.state == v1.ITEM_STATE_DELETED
    batch = Page(MAX_PAGE_SIZE, page.cursor) if is_search else page
    for _ in range(_MAX_BATCHES):
        records, token = await items.page(request, batch)
        messages = list(map(item_message, records))
        await remarks.update_items(messages)
        found += (
            item
            for item in messages
            if request.state in (v1.ITEM_STATE_UNSPECIFIED, item.state)
            and (item.doubts or not request.doubtful)
        )
        if len(found) >= page.size or not token:
            break
        batch = Page(MAX_PAGE_SIZE, read_token(token))
    if len(found) > page.size:
        token = make_token(found[page.size - 1].key)
    return v1.ListItemsResponse(items=found[: page.size], next_page_token=token)
