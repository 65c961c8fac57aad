"""Real GDAL and 7-Zip, and stacks that make extracts from the demo's geodatabase.

async with new_geo(geo={"jobs_per_queue": 1}) as stack:      or the shared `geo_stack`
    stack.geo_folder                     holds demo.gdb, whose datasets and divisions are registered
    await stack.dataset(category=...)    a new dataset of demo.gdb, for everybody
    stack.gdal, stack.seven_zip          the product's Gdal, and the path of 7z
"""

import itertools
import shutil
import subprocess
from contextlib import asynccontextmanager
from types import SimpleNamespace

from datadownload import v1
from datadownload_services.geodatabase.gdal import Gdal
from datadownload_services.local import conda
from datadownload_services.local.demo import geodatabase as demo
from datadownload_services.local.geodatabases import install_gdal
from tests.support.stack import merged

_numbers = itertools.count(1)


async def geo_tools(folder):
    """Installs the programs, and generates the demo's geodatabase in `folder`."""
    gdal_dir = await install_gdal()
    gdal = await Gdal.find(gdal_dir)
    await demo.generate(gdal, folder)
    seven_zip = await conda.tool(conda.SEVEN_ZIP, "7zz")
    return SimpleNamespace(gdal=gdal, gdal_dir=gdal_dir, seven_zip=seven_zip, folder=folder)


def unpack(seven_zip, archive, password, folder):
    """Whether 7-Zip could."""
    command = [seven_zip, "x", "-y", f"-p{password}", f"-o{folder}", archive]
    return subprocess.run(command, capture_output=True).returncode == 0


@asynccontextmanager
async def running_geo(new_stack, tools, folders, *, register=True, **settings):
    folder = folders.mktemp("geodatabases")
    shutil.copytree(tools.folder / demo.SOURCE, folder / demo.SOURCE)
    own = {"geo": {"folder": folder, "gdal_dir": tools.gdal_dir}}
    async with new_stack(**merged(own, settings)) as stack:

        def dataset(name=None, **fields):
            usual = {
                "category": v1.DATASET_CATEGORY_BASIC,
                "source": demo.SOURCE,
                "division_field": demo.DIVISION_FIELD,
                "granted_users": ["*"],
            }
            return stack.admin.datasets.create(
                name or f"Dataset {next(_numbers)}", **usual | fields
            )

        stack.geo_folder, stack.gdal, stack.seven_zip = folder, tools.gdal, tools.seven_zip
        stack.dataset = dataset
        if register:
            await demo.register(stack.admin)
        yield stack
