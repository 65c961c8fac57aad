"""Starts `datadownload-server serve` by forking a process that has imported it already.

Importing costs over a second of CPU, and a run starts hundreds of processes. The launcher reaps
none of them before its input closes, so no process id is reused while a run may still signal it.
Then it kills them all, also if the run itself was killed.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path


class Launcher:
    def __init__(self, process):
        self._process = process
        self._turn = threading.Lock()

    def start(self, roles, environment, log, steps_folder, *, fenced):
        """The id of the new process, which leads a process group of its own."""
        order = {
            "roles": list(roles),
            "environment": environment,
            "log": str(log),
            "steps_folder": str(steps_folder),
            "fenced": fenced,
        }
        with self._turn:
            print(json.dumps(order), file=self._process.stdin, flush=True)
            answer = self._process.stdout.readline()
        assert answer, "the launcher has ended"
        return int(answer)


@contextmanager
def running_launcher():
    with subprocess.Popen(
        [sys.executable, "-m", __name__],
        cwd=Path(__file__).parents[2],
        env={k: v for k, v in os.environ.items() if not k.startswith("DATADOWNLOAD_")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        yield Launcher(process)


def _launch_on_demand():
    from datadownload_services import cli
    from datadownload_services import roles as _  # noqa: F401
    from tests.chaos import steps, unfenced

    def serve(roles, environment, log, steps_folder, fenced):
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        output = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.environ.update(environment)
        steps.install(Path(steps_folder), roles)
        if not fenced:
            unfenced.install()
        cli.main(["serve", *roles])

    children = []
    try:
        for line in sys.stdin:
            if not (pid := os.fork()):
                try:
                    serve(**json.loads(line))
                except Exception:
                    traceback.print_exc()
                finally:
                    os._exit(1)
            os.setpgid(pid, pid)
            children.append(pid)
            print(pid, flush=True)
    finally:
        for pid in children:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


if __name__ == "__main__":
    _launch_on_demand()
