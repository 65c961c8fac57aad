"""`client.kinds`"""

from collections.abc import AsyncGenerator

from datadownload import v1
from datadownload.channel import Channel
from datadownload.paging import PAGE_SIZE, rows
from datadownload.v1.stubs import TaskService


class AsyncKinds:
    def __init__(self, channel: Channel) -> None:
        self._service = TaskService(channel)

    def list(self) -> AsyncGenerator[v1.Kind, None]:
        """The kinds of data that can be asked for, with their subtypes and formats."""
        request = v1.ListKindsRequest(page_size=PAGE_SIZE)
        return rows(self._service.list_kinds, request, lambda page: page.kinds)
