"""Working folders for clips, which a killed worker does not leave behind for good."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path

from datadownload_services.runtime.threads import in_thread

_PREFIX = "datadownload-clip-"
# Far longer than it takes to lock a new folder.
_GRACE = 10


@asynccontextmanager
async def scratch_folder() -> AsyncIterator[Path]:
    await in_thread(_remove_abandoned)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
    with _locked(folder):
        try:
            yield folder
        finally:
            await in_thread(partial(shutil.rmtree, folder))


def _remove_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if folder.lstat().st_mtime < time.time() - _GRACE:
                with _locked(folder):
                    shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
