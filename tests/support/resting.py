"""A shared stack sweeps only during the tests that use it. Idle, they would take half a core."""

from functools import wraps
from unittest.mock import patch

from datadownload_services.runtime.process import Process

# For the process of each shared stack, whether the present test uses it.
_is_used = {}


def rest_unless(stack, is_used):
    _is_used[stack.process] = is_used


def _when_used(process, sweep):
    @wraps(sweep)
    async def step():
        if process not in _is_used or _is_used[process]():
            await sweep()

    return step


def allowed():
    """Only a stack that starts within this block can rest."""
    original = Process.sweeping

    def sweeping(process):
        process.sweeps = [_when_used(process, sweep) for sweep in process.sweeps]
        return original(process)

    return patch.object(Process, "sweeping", sweeping)
