"""What the local stack adds for extracts: GDAL, and the demo's geodatabase."""

from pathlib import Path

from datadownload import AsyncClient
from datadownload_services.geodatabase.gdal import Gdal
from datadownload_services.local import conda
from datadownload_services.local.demo import geodatabase
from datadownload_services.runtime.settings import GeoSettings

DEMO_FOLDER = "demo-geodatabases"


async def install_gdal() -> Path:
    """The folder of its programs."""
    return (await conda.tool(conda.GDAL, "ogr2ogr")).parent


async def prepare(settings: GeoSettings, simulated: bool) -> dict[str, str]:
    """The variables for the roles."""
    if settings.folder is None:
        return {}
    gdal_dir = settings.gdal_dir or await install_gdal()
    if simulated:
        settings.folder.mkdir(exist_ok=True)
        await geodatabase.generate(await Gdal.find(gdal_dir), settings.folder)
    return {
        "DATADOWNLOAD_GEO__FOLDER": str(settings.folder),
        "DATADOWNLOAD_GEO__GDAL_DIR": str(gdal_dir),
    }


async def register_demo(url: str, admin_token: str) -> None:
    async with AsyncClient(url, admin_token) as admin:
        await geodatabase.register(admin)
