"""The archive job, killed as soon as one of its steps has run for the second day."""

import functools
import inspect
import os
import signal
import sys

from datadownload_services.cli import main
from datadownload_services.telemetry import archive_files, archiving
from datadownload_services.telemetry.store import manifest

STEPS = {
    "written": (archive_files.Draft, "add"),
    "half renamed": (archive_files.Path, "replace"),
    "synced": (archive_files.Draft, "put_in_place"),
    "read back": (archiving.Archiving, "_read_back"),
    "listed": (manifest, "add"),
    "purged": (manifest, "purge"),
    "committed": (archiving.Archiving, "_archive"),
}


def die_after(step):
    owner, name = STEPS[step]
    original, calls = getattr(owner, name), []

    def count():
        calls.append(step)
        if len(calls) == (3 if step == "half renamed" else 2):
            os.kill(os.getpid(), signal.SIGKILL)

    @functools.wraps(original)
    def blocking(*arguments):
        result = original(*arguments)
        count()
        return result

    async def awaited(*arguments):
        result = await original(*arguments)
        count()
        return result

    setattr(owner, name, awaited if inspect.iscoroutinefunction(original) else blocking)


if __name__ == "__main__":
    die_after(sys.argv[1])
    main(["archive"])
