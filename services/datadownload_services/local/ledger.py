"""A record on disk of the running children, so that the next start can end any left behind."""

import asyncio
import contextlib
import json
import os
import signal
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from datadownload_services.local.progress import report


@dataclass(frozen=True)
class _Entry:
    pid: int
    started: str
    supervisor_pid: int
    supervisor_started: str
    stage: int
    stop_signal: int
    stop_timeout: float

    def is_running(self) -> bool:
        return _start_time(self.pid) == self.started

    def is_orphan(self) -> bool:
        # A copy of a live data directory lists children that still have their supervisor.
        return self.is_running() and _start_time(self.supervisor_pid) != self.supervisor_started


class Ledger:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self._folder = folder

    def add(self, name: str, pid: int, stage: int, stop_signal: int, stop_timeout: float) -> None:
        started, own_start = _start_time(pid), _start_time(os.getpid())
        if started and own_start:
            entry = _Entry(pid, started, os.getpid(), own_start, stage, stop_signal, stop_timeout)
            (self._folder / f"{name}.json").write_text(json.dumps(asdict(entry)))

    def remove(self, name: str) -> None:
        (self._folder / f"{name}.json").unlink(missing_ok=True)

    async def end_leftovers(self) -> None:
        """Stop what a killed supervisor left running, in the order that it would have."""
        entries = {path.stem: _read(path) for path in self._folder.glob("*.json")}
        orphans = {name: entry for name, entry in entries.items() if entry and entry.is_orphan()}
        if orphans:
            report(f"Stopping what the last run left behind: {', '.join(sorted(orphans))}")
        for stage in sorted({entry.stage for entry in orphans.values()}, reverse=True):
            await asyncio.gather(*(_end(e) for e in orphans.values() if e.stage == stage))
        for name in entries:
            self.remove(name)


def _read(path: Path) -> _Entry | None:
    try:
        return _Entry(**json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        # Cut short by a power failure, which ended the child too.
        return None


async def _end(entry: _Entry) -> None:
    if not entry.is_running():
        return
    with contextlib.suppress(ProcessLookupError):
        os.kill(entry.pid, entry.stop_signal)
        os.kill(entry.pid, signal.SIGCONT)
        await _wait_for_exit(entry)
        os.killpg(entry.pid, signal.SIGKILL)
        await _wait_for_exit(entry)


async def _wait_for_exit(entry: _Entry) -> None:
    deadline = time.monotonic() + entry.stop_timeout
    while entry.is_running() and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.05)


def _start_time(pid: int) -> str | None:
    """Tells a process from a later one with the same pid. None once it has ended."""
    try:
        process = psutil.Process(pid)
        # The first thread shows as a zombie while the others still hold files and ports.
        if process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1:
            return None
        if sys.platform != "linux":
            return str(process.create_time())
        # Linux derives the wall-clock time from the boot time, which moves when the clock is set.
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}+{process.create_time() - psutil.boot_time():.2f}"
    except psutil.Error:
        return None
