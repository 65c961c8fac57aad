"""Runs the services of a compose file as plain processes.

Their commands, variables, health checks and order are the file's. A volume becomes a folder, and
each container's port becomes a free one on loopback.
"""

import asyncio
import json
import re
import subprocess
import sys
from collections import defaultdict
from contextlib import asynccontextmanager
from graphlib import TopologicalSorter
from pathlib import Path

from datadownload_services.local import conda
from datadownload_services.local.geodatabases import install_gdal
from tests.local.harness import PATIENCE, clean_environment
from tests.support.stack import free_address
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]


async def read_compose(project_dir):
    """As docker-compose understands it, with the .env file in `project_dir` if there is one."""
    options = ["--file", ROOT / "docker-compose.yml", "--project-directory", project_dir]
    command = [await conda.tool(conda.COMPOSE), *options, "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, env=clean_environment()))["services"]


class Containers:
    def __init__(self, services, folder):
        self.services, self.folder = services, folder
        self.processes = {}
        self._addresses = defaultdict(free_address)
        self._address = re.compile(rf"(0\.0\.0\.0|127\.0\.0\.1|{'|'.join(services)}):(\d+)")

    def address(self, name, port):
        return self._addresses[name, int(port)]

    def stages(self):
        order = TopologicalSorter({n: s.get("depends_on", ()) for n, s in self.services.items()})
        order.prepare()
        while stage := order.get_ready():
            yield stage
            order.done(*stage)

    async def start(self, *names):
        for name in names:
            with (self.folder / f"{name}.log").open("ab") as log:
                command = self.services[name]["command"]
                self.processes[name] = await self._spawn(name, command, stdout=log, stderr=log)
        for name in names:
            if "healthcheck" in self.services[name]:
                await eventually(lambda name=name: self.is_healthy(name), PATIENCE)
            else:
                assert await self.processes[name].wait() == 0, self.log(name)

    async def stop(self, *names):
        """Gives the exit codes."""
        running = [self.processes[name] for name in names if name in self.processes]
        for process in running:
            if process.returncode is None:
                process.terminate()
        return [await process.wait() for process in running]

    async def is_healthy(self, name):
        assert self.processes[name].returncode is None, self.log(name)
        form, *command = self.services[name]["healthcheck"]["test"]
        assert form == "CMD"
        return await (await self._spawn(name, command, stderr=subprocess.DEVNULL)).wait() == 0

    async def exec(self, name, *command):
        process = await self._spawn(name, command, stdout=subprocess.PIPE)
        output, _ = await process.communicate()
        assert process.returncode == 0
        return output.decode().strip()

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    async def _spawn(self, name, command, **options):
        program, *arguments = (self._translated(name, word) for word in command)
        variables = {
            key: self._translated(name, value)
            for key, value in self.services[name].get("environment", {}).items()
        }
        if self.services[name]["build"]["target"] == "gdal":
            variables["DATADOWNLOAD_GEO__GDAL_DIR"] = str(await install_gdal())
        return await asyncio.create_subprocess_exec(
            Path(sys.executable).with_name(program),
            *arguments,
            env=clean_environment(**variables),
            cwd=self.folder,
            **options,
        )

    def _translated(self, name, text):
        if text.startswith("/"):
            # A folder of the image that nothing is mounted on is the container's own, and empty.
            mounts = {m["target"]: m["source"] for m in self.services[name].get("volumes", ())}
            folder = self.folder / mounts.get(text, f"{name}-own{text}")
            folder.mkdir(parents=True, exist_ok=True)
            return str(folder)

        def on_loopback(found):
            return self.address(found[1] if found[1] in self.services else name, found[2])

        translated = self._address.sub(on_loopback, text)
        assert "0.0.0.0" not in translated
        return translated


@asynccontextmanager
async def running_containers(services, folder):
    containers = Containers(services, folder)
    stages = list(containers.stages())
    try:
        for stage in stages:
            await containers.start(*stage)
        yield containers
    finally:
        for stage in reversed(stages):
            await containers.stop(*stage)
