"""Starts child processes in stages, restarts those that die, and stops them in reverse."""

import asyncio
import contextlib
import os
import signal
import subprocess
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from datadownload.backoff import Backoff
from datadownload_services.local.child_log import ChildLog
from datadownload_services.local.ledger import Ledger
from datadownload_services.local.progress import report
from datadownload_services.runtime.settings import StartupError

_POLL = 0.05
_WATCH_INTERVAL = 0.25
# Long enough for a store to replay its journal after a crash.
_START_TIMEOUT = 300
_RESTARTS = Backoff(0.25, longest=30)


@dataclass(frozen=True)
class Program:
    name: str
    command: Sequence[str | Path]
    # The child's whole environment.
    environment: Mapping[str, str] = field(repr=False)
    # Asked again and again during the first start, until it is true.
    ready: Callable[["Child"], Awaitable[bool]] | None = None
    cwd: Path | None = None
    stop_signal: signal.Signals = signal.SIGTERM
    # After this long, SIGKILL follows.
    stop_timeout: float = 30


class Child:
    """One program, across its restarts."""

    def __init__(self, program: Program, log: ChildLog, ledger: Ledger, stage: int) -> None:
        self.program = program
        self.log = log
        self._ledger = ledger
        self._stage = stage
        self._watcher: asyncio.Task[None] | None = None
        self._spawn()

    @property
    def pid(self) -> int:
        return self._process.pid

    async def stop(self) -> None:
        """Stop for good. A child that has been stopped may be stopped again."""
        if self._watcher:
            self._watcher.cancel()
        try:
            if self.exit_code() is None:
                os.kill(self.pid, self.program.stop_signal)
                # A paused process would not see the signal.
                os.kill(self.pid, signal.SIGCONT)
                await asyncio.wait_for(self.wait(), self.program.stop_timeout)
        except TimeoutError:
            report(f"{self.program.name} did not stop in time, so it is killed")
        finally:
            self.kill()

    def kill(self) -> None:
        if self._watcher:
            self._watcher.cancel()
        if self.exit_code() is None:
            self._process.kill()
            self._process.wait()
            self._clean_up()

    def exit_code(self) -> int | None:
        if self._process.returncode is None and self._process.poll() is not None:
            self._clean_up()
        return self._process.returncode

    async def wait(self) -> int:
        while (code := self.exit_code()) is None:  # noqa: ASYNC110
            await asyncio.sleep(_POLL)
        return code

    def keep_running(self) -> None:
        self._watcher = asyncio.create_task(self._restart_when_dead())

    def start_failure(self) -> StartupError:
        reason = self.log.failure() or self._ending()
        return StartupError(f"{self.program.name} did not start: {reason} (see {self.log.path})")

    def _spawn(self) -> None:
        program = self.program
        with self.log.open_for_run() as output:
            self._process = subprocess.Popen(
                program.command,
                env=program.environment,
                cwd=program.cwd,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                # Ctrl-C must reach only the supervisor, which stops the children in order.
                start_new_session=True,
            )
        self._spawned_at = time.monotonic()
        # On a full disk, a child that runs unrecorded is better than none.
        with contextlib.suppress(OSError):
            self._ledger.add(
                program.name, self.pid, self._stage, program.stop_signal, program.stop_timeout
            )

    def _clean_up(self) -> None:
        # Its own children, such as a pool of renderers, would otherwise outlive it.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self._ledger.remove(self.program.name)

    def _ending(self) -> str:
        code = self._process.returncode
        return f"ended by signal {-code}" if code < 0 else f"exited with status {code}"

    async def _restart_when_dead(self) -> None:
        name, restarts = self.program.name, 0
        while True:
            while self.exit_code() is None:
                with contextlib.suppress(OSError):
                    self.log.rotate_if_full()
                await asyncio.sleep(_WATCH_INTERVAL)
            if time.monotonic() - self._spawned_at > 2 * _RESTARTS.longest:
                restarts = 0
            pause, restarts = _RESTARTS.delay(restarts), restarts + 1
            report(f"{name} {self._ending()}; restarting in {pause:g} s (see {self.log.path})")
            await asyncio.sleep(pause)
            try:
                self._spawn()
            except OSError as error:
                self._spawned_at = time.monotonic()
                report(f"cannot restart {name}: {error}")


class Supervisor:
    def __init__(self, logs: Path, ledger: Ledger) -> None:
        self._logs = logs
        self._ledger = ledger
        self._stages: list[list[Child]] = []

    async def start(self, *programs: Program, restart: bool = True) -> dict[str, Child]:
        """Start one stage and wait until it is ready. A child that dies first fails the start."""
        stage = self._spawn_stage(programs)
        probes = [asyncio.create_task(_until_ready(child)) for child in stage]
        try:
            await _watch_start(stage, probes)
        finally:
            for probe in probes:
                probe.cancel()
            await asyncio.gather(*probes, return_exceptions=True)
        if restart:
            for child in stage:
                child.keep_running()
        return {child.program.name: child for child in stage}

    async def run_to_end(self, program: Program) -> None:
        (child,) = self._spawn_stage([program])
        if await child.wait() != 0:
            raise child.start_failure()

    async def stop(self) -> None:
        try:
            for stage in reversed(self._stages):
                await asyncio.gather(*(child.stop() for child in stage))
        finally:
            # Only a stop that was itself interrupted leaves any.
            for stage in self._stages:
                for child in stage:
                    child.kill()

    def _spawn_stage(self, programs: Sequence[Program]) -> list[Child]:
        stage: list[Child] = []
        self._stages.append(stage)
        for program in programs:
            log = ChildLog(self._logs / f"{program.name}.log")
            try:
                stage.append(Child(program, log, self._ledger, len(self._stages)))
            except OSError as error:
                raise StartupError(f"{program.name} did not start: {error}") from error
        return stage


@contextlib.asynccontextmanager
async def supervising(directory: Path) -> AsyncIterator[Supervisor]:
    """Supervise with logs in `directory/logs`. No other supervisor may be using the directory."""
    logs = directory / "logs"
    logs.mkdir(mode=0o700, parents=True, exist_ok=True)
    ledger = Ledger(directory / "run")
    await ledger.end_leftovers()
    supervisor = Supervisor(logs, ledger)
    try:
        yield supervisor
    finally:
        await supervisor.stop()


async def _until_ready(child: Child) -> None:
    ready = child.program.ready
    while ready and not await ready(child):  # noqa: ASYNC110
        await asyncio.sleep(2 * _POLL)


async def _watch_start(stage: Sequence[Child], probes: Sequence[asyncio.Task[None]]) -> None:
    deadline = time.monotonic() + _START_TIMEOUT
    while True:
        for child, probe in zip(stage, probes, strict=True):
            if child.exit_code() is not None:
                raise child.start_failure()
            if probe.done():
                probe.result()
            elif time.monotonic() > deadline:
                raise StartupError(
                    f"{child.program.name} is not ready after {_START_TIMEOUT} s "
                    f"(see {child.log.path})"
                )
        if all(probe.done() for probe in probes):
            return
        await asyncio.sleep(_POLL)
