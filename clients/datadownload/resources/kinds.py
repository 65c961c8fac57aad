"""`client.kinds`"""

import math
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from time import monotonic

from datadownload import v1
from datadownload.channel import Channel
from datadownload.errors import InvalidArgument
from datadownload.paging import PAGE_SIZE, rows
from datadownload.selections import select
from datadownload.v1.stubs import TaskService

_REMEMBERED_SECONDS = 60


class AsyncKinds:
    def __init__(self, channel: Channel) -> None:
        self._service = TaskService(channel)

    def list(self) -> AsyncGenerator[v1.Kind, None]:
        """The kinds of data that can be asked for, with their subtypes and formats."""
        request = v1.ListKindsRequest(page_size=PAGE_SIZE)
        return rows(self._service.list_kinds, request, lambda page: page.kinds)


class KnownKinds:
    """Spares a program that creates many tasks a call for each. The server checks them anyway."""

    def __init__(self, channel: Channel) -> None:
        self._kinds = AsyncKinds(channel)
        self._offered: Sequence[v1.Kind] = ()
        self._listed_at = -math.inf

    async def select(self, choices: Sequence[str | v1.Selection]) -> list[v1.Selection]:
        if monotonic() - self._listed_at < _REMEMBERED_SECONDS:
            # What is refused may have been added since.
            with suppress(InvalidArgument):
                return select(choices, self._offered)
        self._offered = [kind async for kind in self._kinds.list()]
        self._listed_at = monotonic()
        return select(choices, self._offered)
