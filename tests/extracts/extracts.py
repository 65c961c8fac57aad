"""Runs extracts, makes geodatabases, and reads both with real GDAL."""

import json
import tempfile
from pathlib import Path

from datadownload import v1
from tests.support.geo import unpack

NORTH, HARBOUR, HILL, SOUTH, LAKE = "990100", "990102", "990103", "990200", "990202"


def submit(user, dataset, code=HARBOUR, **options):
    return user.extracts.create(dataset.id, code, **options)


async def ended(user, dataset, code=HARBOUR, **options):
    return await user.packages.wait((await submit(user, dataset, code, **options)).id)


async def extracted(user, dataset, code=HARBOUR, **options):
    job = await ended(user, dataset, code, **options)
    assert (job.state, job.error) == (v1.PACKAGE_STATE_COMPLETE, "")
    return job


async def opened(stack, user, job, folder):
    """The geodatabase or GeoPackage in the job's ZIP, and its report."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    await user.packages.save(job, output=folder / "extract.zip")
    assert unpack(stack.seven_zip, folder / "extract.zip", job.extract.password, folder)
    report = json.loads((folder / "ExtractReport.json").read_bytes())
    return folder / report["path"], report


async def layers_of(gdal, path, *options):
    described = await gdal.describe("-features", *options, path)
    return {layer["name"]: layer for layer in described["layers"]}


def column(layer, name):
    return [feature["properties"][name] for feature in layer["features"]]


async def write_points(gdal, path, rows, layer="points"):
    """Adds a layer with a point for each dict, or replaces it."""
    features = [
        {"type": "Feature", "properties": row, "geometry": {"type": "Point", "coordinates": [n, 0]}}
        for n, row in enumerate(rows)
    ]
    text = path.with_suffix(".geojson")
    text.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    await gdal.translate(
        *("-overwrite", "-of", "OpenFileGDB", "-nln", layer, path, text),
        *("-lco", "TARGET_ARCGIS_VERSION=ARCGIS_PRO_3_2_OR_LATER"),
    )
