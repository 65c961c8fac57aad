"""From asking for a package job to its file on disk."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

from datadownload import v1
from datadownload.part_file import check_writable, part_path
from datadownload.progress import OnProgress, Progress
from datadownload.resources.packages import AsyncPackages
from datadownload.room import when_there_is_room

Create = Callable[[], Awaitable[v1.Package]]


@dataclass(frozen=True)
class SavedPackage:
    """A job's file, and the job as it ended."""

    path: Path
    # An extract's holds its password, which should not reach a log by accident.
    package: v1.Package = field(repr=False)


async def save_new(
    packages: AsyncPackages, create: Create, output: Path, on_progress: OnProgress | None
) -> SavedPackage:
    """If `output` is a folder, the file gets the server's name for it."""
    in_folder = await asyncio.to_thread(output.is_dir)
    await asyncio.to_thread(check_writable, output / str(uuid.uuid4()) if in_folder else output)
    package = await when_there_is_room(create, on_progress)
    path = output / Path(package.file_name).name if in_folder else output
    # The job is unfinished, so nothing that an earlier run left can be the start of its file.
    await asyncio.to_thread(part_path(path).unlink, missing_ok=True)

    def follow(progress: Progress) -> None:
        nonlocal package
        package = progress.package or package
        if on_progress:
            on_progress(progress)

    await packages.save(package, output=path, on_progress=follow)
    return SavedPackage(path, package)
