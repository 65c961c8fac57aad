"""`datadownload-server demo`: one real task through a temporary stack, asked for twice."""

import os
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx

from datadownload import AsyncClient, DataDownloadError
from datadownload_services.local.demo.fleet import SITES
from datadownload_services.local.demo.server import COUNT_PATH
from datadownload_services.local.stack import StackOptions, running_stack

_KINDS = ("power-flow", "mqtt-log:201")
_DAYS = 7
# By then a day is frozen in every zone.
_DAYS_AGO = 3


async def run(output: Path) -> None:
    # Settings meant for a real deployment would put simulated data in its stores.
    for name in [name for name in os.environ if name.upper().startswith("DATADOWNLOAD_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="datadownload-demo-") as scratch:
        async with (
            running_stack(StackOptions(Path(scratch), demo=True, upstream_only=True)) as stack,
            AsyncClient(stack.url, stack.admin_token) as client,
            httpx.AsyncClient(base_url=stack.demo_url or "", trust_env=False) as upstream,
        ):
            _say(f"\nAsking for {_DAYS} days of {' and '.join(_KINDS)} from {len(SITES)} sites")
            tour = _Tour(client, upstream)
            await tour.ask(output)
            _say("Asking for the same again")
            if refetched := await tour.ask(Path(scratch, "again.zip")):
                raise DataDownloadError(f"frozen days were fetched again, in {refetched} requests")
            _say(f"Nothing was fetched again. The ZIP, of simulated data, is {output}\n")


class _Tour:
    def __init__(self, client: AsyncClient, upstream: httpx.AsyncClient) -> None:
        self._client = client
        self._upstream = upstream
        self._last_day = datetime.now(UTC).date() - timedelta(days=_DAYS_AGO)

    async def ask(self, output: Path) -> int:
        """Download and verify, and return how many data requests the upstream got meanwhile."""
        before, began = await self._data_requests(), time.monotonic()
        result = await self._client.download(
            list(SITES),
            start_date=self._last_day - timedelta(days=_DAYS - 1),
            end_date=self._last_day,
            kinds=_KINDS,
            output=output,
        )
        if not result.complete:
            reasons = {failure.reason or "no reason given" for failure in result.report.failures}
            raise DataDownloadError(f"{output} has gaps: {'; '.join(sorted(reasons))}")
        seconds, requests = time.monotonic() - began, await self._data_requests() - before
        files = result.report.files
        _say(
            f"  {len(files)} files of {sum(file.rows or 0 for file in files):,} rows, verified, "
            f"in {seconds:.1f} s, with {requests} data requests to the upstream"
        )
        return requests

    async def _data_requests(self) -> int:
        return int((await self._upstream.get(COUNT_PATH)).json()["dataRequests"])


def _say(line: str) -> None:
    print(line, flush=True)
