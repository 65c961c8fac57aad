"""What all who use one source have in common: its caps, and the token of its sign-in."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Protocol

SignIn = Callable[[], Awaitable[str]]


class Sharing(Protocol):
    def slot(self) -> AbstractAsyncContextManager[None]:
        """Hold this for each request, to keep within the caps."""

    async def token(self, account: str, refused: str, sign_in: SignIn) -> str:
        """The account's token, from `sign_in` unless somebody has one other than `refused`."""


class Alone:
    """For a command that needs no store, and makes one request at a time."""

    def __init__(self, per_second: float | None) -> None:
        self._pause = 1 / per_second if per_second else 0
        self._next_turn = 0.0

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        now = asyncio.get_running_loop().time
        await asyncio.sleep(self._next_turn - now())
        try:
            yield
        finally:
            self._next_turn = now() + self._pause

    async def token(self, account: str, refused: str, sign_in: SignIn) -> str:
        return await sign_in()
