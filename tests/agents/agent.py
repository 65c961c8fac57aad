"""The official MCP client, over either transport, with replies as plain values."""

import asyncio
import json
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

DAY = "2025-03-01"


def day(number):
    """Day 1 is DAY."""
    return (date.fromisoformat(DAY) + timedelta(number - 1)).isoformat()


def today():
    return datetime.now(UTC).date().isoformat()


def scope(sites, kind="power-flow", first=DAY, last="", **more):
    sites = sites if isinstance(sites, list) else [sites]
    serials = [getattr(site, "serial", site) for site in sites]
    return {"kind": kind, "sites": serials, "start_date": first, "end_date": last, **more}


def address(site, kind="power-flow", date=DAY, **more):
    return {"kind": kind, "site": site.serial, "date": date, **more}


def said(reply):
    return " ".join(reply.get("notes", []))


class Agent:
    def __init__(self, client):
        self.client = client
        # Every result, as it travelled.
        self.results = []

    async def __call__(self, tool, **arguments):
        result = await self._call(tool, arguments)
        assert not result.is_error, result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    async def refusal(self, tool, **arguments):
        result = await self._call(tool, arguments)
        assert result.is_error, result
        return result.content[0].text

    async def unit(self, asked):
        [unit] = (await self("check_availability", **asked))["units"]
        return unit

    async def settled(self, asked):
        found = await self("check_availability", **asked, wait_seconds=45)
        assert "fetching" not in found["counts"]
        return found

    async def fetch(self, asked, **options):
        await self("request_data", **asked, **options)
        return await self.settled(asked)

    @property
    def last_size(self):
        return len(self.results[-1].encode())

    async def _call(self, tool, arguments):
        result = await self.client.call_tool(tool, arguments)
        self.results.append(result.model_dump_json(by_alias=True, exclude_none=True))
        return result


def over_stdio(url, token):
    command = str(Path(sys.executable).with_name("datadownload"))
    variables = {"DATADOWNLOAD_URL": url, "DATADOWNLOAD_TOKEN": token}
    server = mcp.StdioServerParameters(command=command, args=["mcp"], env=variables)
    return _connected(lambda _: server)


def over_http(url, token, headers=None, **options):
    def transport(exits):
        sent = {"authorization": f"Bearer {token}", **(headers or {})}
        http = httpx2.AsyncClient(headers=sent, trust_env=False, verify=False, timeout=60)
        exits.push_async_callback(http.aclose)
        return streamable_http_client(f"{url}/mcp", http_client=http)

    return _connected(transport, **options)


@asynccontextmanager
async def _connected(transport, **options):
    """In a task of its own, since the client must close in the task that opened it."""
    opened, done = asyncio.get_running_loop().create_future(), asyncio.Event()

    async def hold():
        async with AsyncExitStack() as exits, mcp.Client(transport(exits), **options) as client:
            opened.set_result(client)
            await done.wait()

    holder = asyncio.create_task(hold())
    try:
        await asyncio.wait([opened, holder], return_when=asyncio.FIRST_COMPLETED)
        yield Agent(holder.result() if holder.done() else opened.result())
    finally:
        done.set()
        await holder
