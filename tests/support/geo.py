"""Real GDAL and 7-Zip, and stacks that make extracts from the demo's geodatabase.

async with new_geo(geo={"jobs_per_queue": 1}) as stack:      or the shared `geo_stack`
    stack.geo_folder                     holds demo.gdb, whose datasets and divisions are registered
    stack.rpc(client)                    .geo and .packages, the stubs, as that client's user
    await stack.dataset(category=...)    a new dataset of demo.gdb, for everybody
    stack.gdal, stack.seven_zip          the product's Gdal, and the path of 7z
"""

import itertools
import shutil
import subprocess
from contextlib import asynccontextmanager
from types import SimpleNamespace

from datadownload import v1
from datadownload.rest_transport import RestTransport
from datadownload.v1 import stubs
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
        transports = {}

        def rpc(client):
            if client.token not in transports:
                transports[client.token] = RestTransport(stack.url, client.token)
            transport = transports[client.token]
            return SimpleNamespace(
                geo=stubs.GeoService(transport),
                packages=stubs.PackageService(transport),
                accounts=stubs.AccountService(transport),
            )

        async def dataset(**fields):
            usual = {
                "name": f"Dataset {next(_numbers)}",
                "category": v1.DATASET_CATEGORY_BASIC,
                "source": demo.SOURCE,
                "division_field": demo.DIVISION_FIELD,
                "granted_users": ["*"],
            }
            request = v1.CreateDatasetRequest(dataset=usual | fields)
            return await rpc(stack.admin).geo.create_dataset(request)

        stack.geo_folder, stack.gdal, stack.seven_zip = folder, tools.gdal, tools.seven_zip
        stack.rpc, stack.dataset = rpc, dataset
        try:
            if register:
                await demo.register(rpc(stack.admin).geo)
            yield stack
        finally:
            for transport in transports.values():
                await transport.close()
