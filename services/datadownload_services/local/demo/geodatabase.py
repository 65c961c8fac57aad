"""A small geodatabase of a made-up province, with its datasets and its divisions."""

import json
import random
import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from datadownload import AsyncClient, v1
from datadownload_services.geodatabase.gdal import Gdal
from datadownload_services.runtime import division_codes
from datadownload_services.runtime.threads import in_thread

SOURCE = "demo.gdb"
DIVISION_FIELD = "township"
SHARED_LAYER = "land_uses"

DIVISIONS = {
    "990000": "Demo Province",
    "990100": "North City",
    "990102": "Harbour District",
    "990103": "Hill District",
    "990200": "South City",
    "990202": "Lake District",
    "990203": "Market District",
}
# The codes in the data: each district has three townships.
TOWNSHIPS = [f"{code}00{n}" for code in DIVISIONS if not code.endswith("00") for n in (1, 2, 3)]

_DATASETS = {
    "Demo parcels": (v1.DATASET_CATEGORY_BASIC, "land"),
    "Demo survey": (v1.DATASET_CATEGORY_CORE, "survey"),
    "Demo old survey": (v1.DATASET_CATEGORY_CORE_OLD, "survey"),
}
_LAND_USES = {"R": "Residential", "F": "Farmland", "I": "Industry", "W": "Woodland"}
# In degrees.
_TOWNSHIP_SIDE, _PARCELS_PER_SIDE = 0.05, 5

Feature = tuple[Mapping[str, object], Mapping[str, Any] | None]


async def generate(gdal: Gdal, folder: Path) -> None:
    """Unless it is there already. An interrupted run leaves no half of it."""
    layers = {
        "parcels": ("POLYGON", _parcels()),
        "wells": ("POINTZ", _wells()),
        SHARED_LAYER: ("NONE", (({"code": c, "name": n}, None) for c, n in _LAND_USES.items())),
        "survey_notes": ("NONE", iter([({"note": "All of this is made up."}, None)])),
    }
    if await in_thread((folder / SOURCE).exists):
        return
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        made, text = Path(scratch, SOURCE), Path(scratch, "layer.geojson")
        for number, (name, (geometry, features)) in enumerate(layers.items()):
            await in_thread(partial(_write_geojson, text, features))
            await gdal.translate(
                *("-update" if number else "-q", "-of", "OpenFileGDB", "-nln", name),
                *("-nlt", geometry, "-lco", "TARGET_ARCGIS_VERSION=ARCGIS_PRO_3_2_OR_LATER"),
                *(made, text),
            )
        await in_thread(partial(made.rename, folder / SOURCE))


async def register(admin: AsyncClient) -> None:
    """Only on a server that has no datasets."""
    if [dataset async for dataset in admin.datasets.list()]:
        return
    for code, name in DIVISIONS.items():
        await admin.divisions.set(code, townships_of(code), name=name)
    for name, (category, subtype) in _DATASETS.items():
        await admin.datasets.create(
            name,
            category=category,
            subtype=subtype,
            source=SOURCE,
            division_field=DIVISION_FIELD,
            shared_layers=[SHARED_LAYER],
            granted_users=["*"],
        )


def townships_of(code: str) -> list[str]:
    return [township for township in TOWNSHIPS if division_codes.contains(code, township)]


def _corner(township: str) -> tuple[float, float]:
    row, column = divmod(TOWNSHIPS.index(township), 3)
    return 119 + column * _TOWNSHIP_SIDE, 26 - row * _TOWNSHIP_SIDE


def _parcels() -> Iterator[Feature]:
    chance, side = random.Random(1), _TOWNSHIP_SIDE / _PARCELS_PER_SIDE
    for township in TOWNSHIPS:
        west, south = _corner(township)
        for number in range(_PARCELS_PER_SIDE**2):
            row, column = divmod(number, _PARCELS_PER_SIDE)
            x, y = west + column * side, south + row * side
            ring = [(x, y), (x + side, y), (x + side, y + side), (x, y + side), (x, y)]
            fields = {
                DIVISION_FIELD: township,
                "parcel_number": int(f"{township}{number:03}"),
                "land_use": chance.choice(list(_LAND_USES)),
            }
            yield fields, {"type": "Polygon", "coordinates": [ring]}


def _wells() -> Iterator[Feature]:
    chance = random.Random(2)
    for township in TOWNSHIPS:
        for _ in range(4):
            x, y = (start + chance.random() * _TOWNSHIP_SIDE for start in _corner(township))
            point = {"type": "Point", "coordinates": [x, y, round(chance.uniform(5, 400), 1)]}
            yield {DIVISION_FIELD: township, "depth": round(chance.uniform(8, 90), 1)}, point


def _write_geojson(path: Path, features: Iterator[Feature]) -> None:
    listed = [{"type": "Feature", "properties": p, "geometry": g} for p, g in features]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": listed}))
