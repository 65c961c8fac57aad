"""Runs GDAL's programs as child processes, which end when their call is cancelled."""

import asyncio
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any

from datadownload.errors import Unavailable
from datadownload_services.runtime.settings import bad_setting
from datadownload_services.runtime.threads import in_thread

# The first that writes 64-bit integers to a geodatabase.
_OLDEST = (3, 9)
_OPTIONS = {
    "OGR_SQL_LIKE_AS_ILIKE": "NO",
    "OPENFILEGDB_REGENERATE_GLOBALID": "NO",
    # That way of copying drops some of what the plain one keeps.
    "OGR2OGR_USE_ARROW_API": "NO",
}
# As by a shutdown of the whole process group, or for want of memory. A crash is not among them.
_ENDED_FROM_OUTSIDE = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)
# A row that cannot be read is reported, and yet leaves the exit status at 0. For a table that has
# lost its index of rows, GDAL only warns, and guesses where they are.
_FAILURE = re.compile(
    r"^(?:ERROR \d+: |Warning \d+: (?=.*Trying to guess feature locations))(.+)", re.MULTILINE
)

Argument = str | Path


class GeodatabaseError(Exception):
    """Trying again would not help. The message is fit for users."""


class Gdal:
    def __init__(self, ogr2ogr: str, ogrinfo: str) -> None:
        self._ogr2ogr = ogr2ogr
        self._ogrinfo = ogrinfo

    @classmethod
    async def find(cls, folder: Path | None) -> "Gdal":
        """In `folder`, or else on the PATH."""
        ogr2ogr, ogrinfo = (shutil.which(name, path=folder) for name in ("ogr2ogr", "ogrinfo"))
        needed = "GDAL {}.{} or later".format(*_OLDEST)
        if not ogr2ogr or not ogrinfo:
            problem = f"{folder or 'the PATH'} lacks ogr2ogr or ogrinfo; install {needed}"
            raise bad_setting("geo.gdal_dir", problem)
        try:
            version = (await _run(ogrinfo, "--version")).decode().partition(",")[0]
        except GeodatabaseError as error:
            raise bad_setting("geo.gdal_dir", f"{ogrinfo} does not run: {error}") from None
        if tuple(map(int, re.findall(r"\d+", version))) < _OLDEST:
            raise bad_setting("geo.gdal_dir", f"{ogrinfo} is {version}; install {needed}")
        return cls(ogr2ogr, ogrinfo)

    async def translate(self, *arguments: Argument) -> None:
        await _run(self._ogr2ogr, *arguments)

    async def execute(self, dataset: Path, statement: str, *options: str) -> None:
        await _run(self._ogrinfo, "-q", *options, dataset, "-sql", statement)

    async def describe(self, *arguments: Argument) -> Any:
        output = await _run(self._ogrinfo, "-json", "-ro", "-noextent", *arguments)
        return await in_thread(lambda: json.loads(output.decode(errors="replace")))

    async def rows(self, *arguments: Argument) -> list[Any]:
        """The fields' values in one layer, or in a query's result."""
        [layer] = (await self.describe("-features", "-geom=NO", *arguments))["layers"]
        return [feature["properties"] for feature in layer["features"]]


async def _run(program: str, *arguments: Argument) -> bytes:
    # Not the loop's own way to start a process, which forks, and so runs gRPC's fork handlers.
    child = subprocess.Popen(  # noqa: ASYNC220
        [program, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | _OPTIONS,
    )
    try:
        output, messages = await asyncio.to_thread(child.communicate)
    finally:
        child.kill()
        await in_thread(child.wait)
    if -child.returncode in _ENDED_FROM_OUTSIDE:
        raise Unavailable(f"GDAL was ended by {signal.Signals(-child.returncode).name}")
    errors = _FAILURE.findall(messages.decode(errors="replace"))
    if errors or child.returncode:
        cause = " ".join(errors[:2]) or f"it ended with status {child.returncode}"
        for path in (each for each in arguments if isinstance(each, Path)):
            cause = cause.replace(str(path), path.name)
        raise GeodatabaseError(f"GDAL failed: {cause}")
    return output
