"""The peer of `get --merge parquet`: dlt fetches power flow as Arrow tables, and writes Parquet.

It runs in an environment of its own:  python dlt_pipeline.py URL FOLDER SITES DAYS
"""

import os
import sys
from collections.abc import Iterator
from itertools import product

# Before dlt reads its configuration.
os.environ |= {"EXTRACT__WORKERS": "16", "RUNTIME__DLTHUB_TELEMETRY": "false"}

import dlt
import pyarrow as pa
from dlt.sources.helpers import requests


def main(url: str, folder: str, sites: str, days: str) -> None:
    @dlt.resource
    def site_days() -> Iterator[tuple[str, str]]:
        yield from product(sites.split(","), days.split(","))

    @dlt.transformer(parallelized=True)
    def power_flow(site_day: tuple[str, str]) -> pa.Table:
        site, day = site_day
        arrays = requests.get(f"{url}/sites/{site}/power-flow", params={"date": day}).json()
        times = pa.array(arrays.pop("deviceTimeArray"), pa.string()).cast(pa.timestamp("us"))
        sites = pa.repeat(pa.scalar(site, pa.string()), len(times))
        metrics = {name.removesuffix("Array"): values for name, values in arrays.items()}
        return pa.table({"site": sites, "time": times, **metrics})

    destination = dlt.destinations.filesystem(f"{folder}/out")
    pipeline = dlt.pipeline(
        "peer", f"{folder}/state", destination=destination, dataset_name="fleet"
    )
    pipeline.run(site_days | power_flow, loader_file_format="parquet")


if __name__ == "__main__":
    main(*sys.argv[1:])
