"""Running the `datadownload` command, in this process or in one of its own."""

import asyncio
import json
import os
import re
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass

from click.testing import CliRunner
from structlog.testing import capture_logs

from datadownload.cli import main

PROGRAM = (sys.executable, "-W", "error", "-c", "from datadownload.cli import main; main()")


@dataclass(frozen=True)
class Commands:
    url: str | None = None
    token: str | None = None

    @property
    def env(self):
        return {"DATADOWNLOAD_URL": self.url, "DATADOWNLOAD_TOKEN": self.token}

    async def __call__(self, *arguments, status=0, stdin=None):
        # The servers share this process: they need its loop, and would log into the result.
        with capture_logs():
            result = await asyncio.to_thread(
                CliRunner().invoke,
                main,
                list(map(str, arguments)),
                input=stdin,
                env=self.env,
                catch_exceptions=False,
            )
        assert result.exit_code == status, result.output
        return result

    async def json(self, *arguments):
        return json.loads((await self(*arguments, "--json")).stdout)

    async def table(self, *arguments):
        """The rows of a table in ASCII, as dicts."""
        header, *lines = (await self(*arguments)).stdout.splitlines() or [""]
        names = list(re.finditer(r"\S+( \S+)*", header))
        ends = [name.start() for name in names[1:]] + [None]
        return [
            {
                name[0]: line[name.start() : end].strip()
                for name, end in zip(names, ends, strict=True)
            }
            for line in lines
        ]

    async def fields(self, *arguments, **options):
        """The fields of one record."""
        lines = (await self(*arguments, **options)).stdout.splitlines()
        return dict(re.split("  +", line, maxsplit=1) for line in lines)

    async def line(self, *arguments, **options):
        """The only line on standard output."""
        (line,) = (await self(*arguments, **options)).stdout.splitlines()
        return line

    async def error(self, *arguments, **options):
        """The line that a failure ends with."""
        result = await self(*arguments, status=1, **options)
        last = result.stderr.splitlines()[-1]
        assert last.startswith("Error: "), result.output
        return last

    @asynccontextmanager
    async def process(self, *arguments, program=PROGRAM, **streams):
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
        process = await asyncio.create_subprocess_exec(
            *program, *map(str, arguments), env=os.environ | self.env, **pipes | streams
        )
        try:
            yield process
        finally:
            if process.returncode is None:
                process.kill()
                await process.communicate()
