"""Tests wait on conditions, never for a time.

    task = await eventually(lambda: find_task(...))      # the first true value
    await eventually(lambda: site.fetches() == 3)
    await eventually(stack.object_keys, equals=[])

The condition may be a plain or an async function, or a lambda that returns an awaitable.
"""

import asyncio
import inspect
import time

PATIENCE = 30
_ANY_TRUE_VALUE = object()


async def eventually(condition, patience=PATIENCE, *, equals=_ANY_TRUE_VALUE):
    deadline = time.monotonic() + patience
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value if equals is _ANY_TRUE_VALUE else value == equals:
            return value
        assert time.monotonic() < deadline, f"still {value!r} after {patience} s"
        await asyncio.sleep(0.02)


async def collect(stream):
    return [value async for value in stream]
