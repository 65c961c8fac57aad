"""Forces an order of events, by holding calls of one of the product's async methods.

    with paused(Artifacts, "publish") as pause:
        ...                        start the work in a task
        await pause.reached()      the first call is waiting, before the method's body
        ...
    # Leaving the block lets it go on, as does pause.resume(). Later calls are never held.

`when` picks the call by its arguments, `self` included. With `after=True`, the call is held once
the body has run. `await pause.returned()` waits for the held call to end.
"""

import asyncio
from contextlib import contextmanager

from tests.support.waiting import eventually


class Pause:
    def __init__(self):
        self.chosen = self.taken = self.ended = False
        self.resumed = asyncio.Event()

    async def hold(self):
        self.taken = True
        await self.resumed.wait()

    async def reached(self):
        await eventually(lambda: self.taken)

    async def returned(self):
        await eventually(lambda: self.ended)

    def resume(self):
        self.resumed.set()


@contextmanager
def paused(owner, name, when=lambda *arguments, **keywords: True, *, after=False):
    original, pause = getattr(owner, name), Pause()

    async def held(*arguments, **keywords):
        if pause.chosen or not when(*arguments, **keywords):
            return await original(*arguments, **keywords)
        pause.chosen = True
        try:
            if not after:
                await pause.hold()
            result = await original(*arguments, **keywords)
            if after:
                await pause.hold()
            return result
        finally:
            pause.ended = True

    setattr(owner, name, held)
    try:
        yield pause
    finally:
        setattr(owner, name, original)
        pause.resume()
