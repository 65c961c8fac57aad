"""What the local stack needs of the machine, checked before anything starts."""

import platform
import shutil
import tempfile
from pathlib import Path

from datadownload_services.runtime.settings import StartupError

MEGABYTE = 1000**2
_PLATFORMS = {("Linux", "x86_64"), ("Linux", "aarch64"), ("Darwin", "x86_64"), ("Darwin", "arm64")}


def require_supported_platform() -> None:
    system, processor = platform.system(), platform.machine()
    if system == "Linux" and platform.libc_ver()[0] != "glibc":
        system = "Linux without glibc"
    if (system, processor) not in _PLATFORMS:
        raise StartupError(
            f"conda-forge has no servers for {system} on {processor}: use Linux with glibc or "
            "macOS, on x86-64 or ARM64, or name your own stores in the settings"
        )


def require_usable(directory: Path, role: str) -> None:
    """Create the directory, for this user alone, unless it exists, and try a write in it."""
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except FileExistsError:
        raise StartupError(f"cannot use {directory} as the {role}: it is not a directory") from None
    except OSError as error:
        raise StartupError(f"cannot use {directory} as the {role}: {error.strerror}") from None


def require_space(directory: Path, needed: int) -> None:
    free = shutil.disk_usage(directory).free
    if free < needed:
        raise StartupError(
            f"the disk that holds {directory} is full: {free // MEGABYTE} MB are free, "
            f"and {needed // MEGABYTE} MB are needed"
        )
