"""A package of 5 GiB of stored files, beside a bare copy of them through the object store."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import BinaryIO, cast

from minio import Minio

from benchmarks.product import Product, running_product
from benchmarks.responsiveness import limits, probing
from benchmarks.results import Result
from benchmarks.upstream import LARGE_FILE_MIB
from benchmarks.usage import measuring
from benchmarks.work import Work
from datadownload import v1

_FILES = 5 * 1024 // LARGE_FILE_MIB
_BUCKET = "datadownload"


async def measure(upstream: str) -> AsyncIterator[Result]:
    async with running_product(upstream) as product:
        with measuring(product) as whole:
            async with probing(product) as latencies:
                work = Work.new(1, _FILES, "ems-log:EmsRunLog", prefix="LARGE")
                task, _ = await product.fetch(work)
                package, _ = await pack(product, task)
                await product.client.packages.save(package, output=product.data_dir / "out.zip")
        (product.data_dir / "out.zip").unlink()
        await product.client.packages.delete(package.id)
        for result in limits("A 5 GiB package", whole, latencies):
            yield result

        bare = await asyncio.to_thread(_bare_copy, _store(product))
        with measuring(product) as usage:
            _, seconds = await pack(product, task)
        size = _FILES * LARGE_FILE_MIB
        detail = f"{size / seconds:.0f} MiB/s against {size / bare:.0f}\n{usage.cpu}"
        yield Result(
            "Packing, against a get piped into a put", 100 * bare / seconds, "%", 70, detail=detail
        )


async def pack(product: Product, task: v1.Task, merge: str = "") -> tuple[v1.Package, float]:
    packages, began = product.client.packages, time.perf_counter()
    package = await packages.wait((await packages.create(task.id, merge=merge)).id)
    assert package.state == v1.PACKAGE_STATE_COMPLETE, package
    return package, time.perf_counter() - began


def _store(product: Product) -> Minio:
    settings = product.processes["services"].environ()
    return Minio(
        endpoint=settings["DATADOWNLOAD_S3__URL"].removeprefix("http://"),
        access_key=settings["DATADOWNLOAD_S3__ACCESS_KEY"],
        secret_key=settings["DATADOWNLOAD_S3__SECRET_KEY"],
        secure=False,
        region="us-east-1",
    )


def _bare_copy(store: Minio) -> float:
    listing = store.list_objects(bucket_name=_BUCKET, prefix="DataDownloadBinary/", recursive=True)
    sizes = {str(found.object_name): found.size or 0 for found in listing}
    assert len(sizes) == _FILES
    began = time.perf_counter()
    for key, size in sizes.items():
        with store.get_object(bucket_name=_BUCKET, object_name=key) as source:
            store.put_object(
                bucket_name=_BUCKET,
                object_name=f"copy/{key}",
                data=cast(BinaryIO, source),
                length=size,
                part_size=16 * 2**20,
            )
    return time.perf_counter() - began
