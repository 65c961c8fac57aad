"""Extracts from a geodatabase of 1 GB, beside ogr2ogr and 7-Zip by hand."""

import asyncio
import json
import math
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.product import Product, running_product
from benchmarks.results import Result
from benchmarks.usage import measuring
from datadownload import v1
from datadownload_services.local import conda
from datadownload_services.local.geodatabases import install_gdal

_SOURCE = "large.gdb"
_LAYERS = ("parcels", "buildings", "fields")
_TOWNSHIPS = [f"99{number:04}" for number in range(100)]
_PER_TOWNSHIP, _VERTICES, _ROUNDS = 5300, 85, 5
_DIVISIONS = {"2%": _TOWNSHIPS[:2], "25%": _TOWNSHIPS[:25]}


@dataclass(frozen=True)
class _Bench:
    folder: Path
    gdal: Path
    seven_zip: Path

    def generate(self) -> int:
        """Each township has the same random polygons, further east. Gives the size."""
        chance, seed = random.Random(1), self.folder / "seed.gpkg"
        rows = (f'"{_polygon(chance)}",{chance.getrandbits(64):x}\n' for _ in range(_PER_TOWNSHIP))
        (self.folder / "shapes.csv").write_text("WKT,owner\n" + "".join(rows))
        (self.folder / "places.csv").write_text("township,n\n" + ",0\n".join([*_TOWNSHIPS, ""]))
        for table in ("shapes", "places"):
            self.run(self.gdal / "ogr2ogr", "-append", seed, f"{table}.csv")
        query = (
            "SELECT ST_Translate(geom, p.fid * 0.1, 0, 0) AS geom, township, owner "
            "FROM places p CROSS JOIN shapes"
        )
        for layer in _LAYERS:
            options = ("-append", "-nln", layer, "-nlt", "POLYGON", "-a_srs", "EPSG:4490")
            self.run(self.gdal / "ogr2ogr", *options, _SOURCE, seed, "-sql", query)
        return sum(file.stat().st_size for file in (self.folder / _SOURCE).iterdir())

    def by_hand(self, codes: Sequence[str]) -> tuple[float, float, float]:
        """Seconds for ogr2ogr, for 7-Zip as it comes, and for 7-Zip at its fastest."""
        where = f"township IN ({', '.join(map(repr, codes))})"
        clip = self.run(self.gdal / "ogr2ogr", "-where", where, "hand.gdb", _SOURCE)
        packing = (self.seven_zip, "a", "-tzip", "-mem=AES256", "-pa-password")
        usual = self.run(*packing, "usual.zip", "hand.gdb")
        fastest = self.run(*packing, "-mx=1", "fastest.zip", "hand.gdb")
        shutil.rmtree(self.folder / "hand.gdb")
        for name in ("usual.zip", "fastest.zip"):
            (self.folder / name).unlink()
        return clip, usual, fastest

    def count(self, archive: Path, password: str) -> int:
        with tempfile.TemporaryDirectory(dir=self.folder) as unpacked:
            self.run(self.seven_zip, "x", f"-p{password}", f"-o{unpacked}", archive)
            [clip] = Path(unpacked).glob("*.gdb")
            described = subprocess.check_output([self.gdal / "ogrinfo", "-json", "-so", clip])
        return sum(layer["featureCount"] for layer in json.loads(described)["layers"])

    def run(self, *command: str | Path) -> float:
        began = time.perf_counter()
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - began


async def measure(upstream: str) -> AsyncIterator[Result]:
    with tempfile.TemporaryDirectory(prefix="datadownload-bench-") as scratch:
        seven_zip = await conda.tool(conda.SEVEN_ZIP, "7zz")
        bench = _Bench(Path(scratch), await install_gdal(), seven_zip)
        size = await asyncio.to_thread(bench.generate)
        yield Result("The geodatabase", size / 1e6, "MB")
        async with running_product(upstream, {"DATADOWNLOAD_GEO__FOLDER": scratch}) as product:
            for share, codes in _DIVISIONS.items():
                await product.client.divisions.set(share, codes)
                async for result in _compare(product, bench, share):
                    yield result
            yield await _cancel(product)


async def _compare(product: Product, bench: _Bench, share: str) -> AsyncIterator[Result]:
    codes, output, load = _DIVISIONS[share], bench.folder / "extract.zip", os.getloadavg()[0]
    firsts, seconds, by_hand = [], [], []
    # In turns, so that other work on the machine falls on both.
    for number in range(_ROUNDS):
        dataset = await _new_dataset(product, f"{share} {number}")
        with measuring(product) as usage:
            firsts.append((await _extract(product, dataset, share, output))[0])
        again, job = await _extract(product, dataset, share, output)
        seconds.append(again)
        by_hand.append(await asyncio.to_thread(bench.by_hand, codes))
    assert job.extract.reused
    count = await asyncio.to_thread(bench.count, output, job.extract.password)
    assert count == job.extract.feature_count == len(_LAYERS) * len(codes) * _PER_TOWNSHIP

    first = statistics.median(firsts)
    clip, usual, fastest = map(statistics.median, zip(*by_hand, strict=True))
    detail = (
        f"{count:,} features, {job.size / 1e6:.0f} MB, in {first:.1f} s; "
        f"ogr2ogr {clip:.1f} s, 7-Zip {usual:.1f} s; load average {load:.1f} before\n"
        f"{usage.cpu}\n{usage.memory}"
    )
    name = f"{share} of it, against ogr2ogr and 7-Zip"
    yield Result(name, first / (clip + usual), "×", at_most=1.5, detail=detail)
    yield Result("  with 7-Zip at its fastest level", first / (clip + fastest), "×")
    yield Result("  the second time", statistics.median(seconds) / (clip + usual), "×")


async def _new_dataset(product: Product, name: str) -> str:
    """It has no clips yet."""
    made = await product.client.datasets.create(
        name, category=v1.DATASET_CATEGORY_BASIC, source=_SOURCE, division_field="township"
    )
    return made.id


async def _extract(
    product: Product, dataset: str, division: str, output: Path
) -> tuple[float, v1.Package]:
    """Seconds from the request to a checked file on disk."""
    began = time.perf_counter()
    saved = await product.client.extracts.download(dataset, division, output=output)
    return time.perf_counter() - began, saved.package


async def _cancel(product: Product) -> Result:
    workers = product.processes["workers"]
    job = await product.client.extracts.create(await _new_dataset(product, "cancelled"), "25%")
    while "ogr2ogr" not in map(_name, workers.children()):  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    began = time.perf_counter()
    await product.client.packages.cancel(job.id)
    while workers.children():  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    return Result("From a cancel until GDAL has ended", time.perf_counter() - began, "s")


def _name(process: psutil.Process) -> str:
    try:
        return process.name()
    except psutil.NoSuchProcess:
        return ""


def _polygon(chance: random.Random) -> str:
    x, y = 110 + chance.random() / 10, 26 + chance.random() / 10
    ring = []
    for vertex in range(_VERTICES):
        angle, radius = 2 * math.pi * vertex / _VERTICES, chance.uniform(0.002, 0.004)
        ring.append(f"{x + radius * math.cos(angle):.9f} {y + radius * math.sin(angle):.9f}")
    return f"POLYGON (({','.join([*ring, ring[0]])}))"
