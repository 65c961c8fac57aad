"""Turns a signal into the cancellation of a command's work."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any


def run_until_signalled(work: Coroutine[Any, Any, None]) -> bool:
    """Return whether the work came to its end, rather than being stopped."""
    try:
        asyncio.run(_cancel_on_signal(work))
    except asyncio.CancelledError:
        return False
    return True


async def _cancel_on_signal(work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)

    def stop() -> None:
        # A second signal would cut the orderly stop short, and `timeout` always sends two.
        if not task.cancelling():
            task.cancel()

    stop_signals = [signal.SIGINT, signal.SIGTERM]
    # `nohup` asks to outlive the terminal.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        stop_signals.append(signal.SIGHUP)
    for number in stop_signals:
        asyncio.get_running_loop().add_signal_handler(number, stop)
    await task
