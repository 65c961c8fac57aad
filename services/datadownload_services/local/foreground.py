"""Runs the local stack in a terminal, until a signal asks it to stop."""

import asyncio
import shlex
import signal
import sys
from collections.abc import Coroutine
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from datadownload.connection import default_data_dir
from datadownload_services.local.stack import Stack, StackOptions, running_stack
from datadownload_services.runtime.settings import StartupError


def run_until_signalled(work: Coroutine[Any, Any, None]) -> bool:
    """Return whether the work came to its end, rather than being stopped."""
    try:
        asyncio.run(_cancel_on_signal(work))
    except asyncio.CancelledError:
        return False
    except OSError as error:
        # A disk that fills up, or a file in the data directory that this user cannot write.
        raise StartupError(str(error)) from error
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


async def up(options: StackOptions) -> None:
    async with running_stack(options) as stack:
        print(_welcome(stack), flush=True)
        await asyncio.Event().wait()


def _welcome(stack: Stack) -> str:
    data_dir = stack.connection_file.parent
    last_day = datetime.now(UTC).date() - timedelta(days=1)
    sites = "DEMO-BERLIN DEMO-SYDNEY" if stack.demo_url else "SITE"
    # The environment that holds this command need not be on PATH.
    client = shlex.quote(str(Path(sys.executable).with_name("datadownload")))
    lines = [
        f"DataDownload is ready at {stack.url} (gRPC at {stack.grpc}).",
        *(["Its data is simulated."] if stack.demo_url else []),
        f"The admin's token is in {stack.connection_file}, where the client finds it:",
        "",
    ]
    if data_dir != default_data_dir():
        lines.append(f"  export DATADOWNLOAD_DATA_DIR={shlex.quote(str(data_dir))}")
    lines += [
        f"  {client} get {sites} --from {last_day - timedelta(days=6)} --to {last_day} "
        "--kind power-flow -o week.zip",
        "",
        f"Logs are in {data_dir / 'logs'}. Press Ctrl-C to stop.",
    ]
    return "\n".join(lines)
