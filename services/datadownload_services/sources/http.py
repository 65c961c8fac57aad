"""The `http` source: which routes of the HTTP contract make up each kind's body."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from http import HTTPStatus

from datadownload import v1
from datadownload_services.kinds.batches import (
    BadValue,
    as_text,
    field_names,
    parts_from_columns,
    parts_from_rows,
)
from datadownload_services.kinds.kind import Kind
from datadownload_services.runtime.s3 import CHUNK_SIZE
from datadownload_services.runtime.settings import HttpSourceSettings
from datadownload_services.sources import http_replies as replies
from datadownload_services.sources.http_client import HttpClient, Missing, Route
from datadownload_services.sources.http_replies import Row
from datadownload_services.sources.source import (
    MAX_LISTED_FILES,
    Invalid,
    Parts,
    Site,
    SourceError,
    WhileUploading,
)

# The waits before a later page is asked for again, so that one hiccup does not lose the others.
_PAGE_RETRY_DELAYS = (0.2, 1.0)
_LONGEST_PAGE_WAIT = 30


class HttpSource:
    def __init__(self, name: str, settings: HttpSourceSettings, client: HttpClient) -> None:
        self.identity = v1.SourceIdentity(
            name=name, revision=settings.revision, simulated=settings.simulated
        )
        self.dev_types: Sequence[int] = settings.dev_types
        self._client = client

    async def site(self, serial: str) -> Site | None:
        try:
            reply = await self._client.json(Route(["sites", serial]), nullcontext)
        except Missing:
            return None
        return None if reply is None else replies.site_from(reply)

    def fetch(self, kind: Kind, unit: v1.Unit, uploading: WhileUploading) -> Parts:
        fetch = _Fetch(self._client, kind, unit, uploading)
        by_storage = {
            v1.STORAGE_TYPE_ROWS: fetch.rows,
            v1.STORAGE_TYPE_FILE: fetch.file,
            v1.STORAGE_TYPE_FILE_LIST: fetch.listing,
        }
        own_shape = {"power-flow": fetch.power_flow, "update-log": fetch.update_log}
        return own_shape.get(kind.name, by_storage[kind.storage])()

    def fetch_listed(
        self, kind: Kind, unit: v1.Unit, file: v1.ListedFile, uploading: WhileUploading
    ) -> Parts:
        fetch = _Fetch(self._client, kind, unit, uploading)
        return fetch.download(fetch.route.below(*file.ids), file)


class _Fetch:
    """One unit. A kind is at /sites/SN/KIND, or if it is per device at /devices/SN/KINDs."""

    def __init__(
        self, client: HttpClient, kind: Kind, unit: v1.Unit, uploading: WhileUploading
    ) -> None:
        self._client = client
        self._kind = kind
        self._unit = unit
        self._uploading = uploading
        query = {"date": unit.date}
        if kind.sub_type_name:
            query[kind.sub_type_name] = unit.sub_type
        if kind.per_device:
            query["devType"] = str(unit.dev_type)
            self.route = Route(["devices", unit.device, f"{kind.name}s"], query)
        else:
            self.route = Route(["sites", unit.site, kind.name], query)

    async def rows(self) -> Parts:
        [table] = self._kind.tables
        async for rows in self._pages(self.route):
            for part in await _encoded(partial(parts_from_rows, table.name, rows)):
                yield part

    async def power_flow(self) -> Parts:
        reply = await self._client.json(self.route, self._uploading)
        if reply is None or not (times := replies.array(reply, "deviceTimeArray")):
            return
        columns = {
            name: replies.array(reply, f"{name}Array")
            for name in field_names("power_flow_point")
            if f"{name}Array" in reply
        }
        for part in await _encoded(
            partial(parts_from_rows, "power_flow_meta", [reply]),
            partial(parts_from_columns, "power_flow_point", columns, len(times)),
        ):
            yield part

    async def update_log(self) -> Parts:
        site = Route(["sites", self._unit.site])
        orders, versions = await self._upgrades(
            site.below("update-orders"), ("orderNo",), "versions", ("scope", "deviceSn", "name")
        )
        updates, files = await self._upgrades(
            site.below("ahub-updates"), ("orderNo", "ahubSn"), "files", ("fileOrder", "fileName")
        )
        for part in await _encoded(
            partial(parts_from_rows, "update_order", orders),
            partial(parts_from_rows, "update_device_version", versions),
            partial(parts_from_rows, "ahub_update", updates),
            partial(parts_from_rows, "ahub_update_detail", files),
        ):
            yield part

    async def _upgrades(
        self, route: Route, key: tuple[str, ...], details_name: str, details_key: tuple[str, ...]
    ) -> tuple[list[Row], list[Row]]:
        listed = [row async for rows in self._pages(route) for row in rows]
        upgrades = replies.without_repeats(listed, *key)
        details: list[Row] = []
        for upgrade in upgrades:
            ids = {name: replies.identifier(upgrade, name) for name in key}
            reply = await self._client.json(route.below(*ids.values()), self._uploading)
            rows = [] if reply is None else replies.objects(reply, details_name)
            details += ({**row, **ids} for row in replies.without_repeats(rows, *details_key))
        return upgrades, details

    async def listing(self) -> Parts:
        files: dict[tuple[str, ...], v1.ListedFile] = {}
        async for rows in self._pages(self.route):
            for row in rows:
                ids = tuple(replies.identifier(row, name) for name in ("faultId", "subRecordId"))
                name = replies.file_name(row.get("fileName"), "_".join(ids))
                files[ids] = v1.ListedFile(ids=ids, name=name)
            if len(files) > MAX_LISTED_FILES:
                raise Invalid(f"the day lists more than {MAX_LISTED_FILES:,} files")
        if files:
            yield v1.BodyPart(listing=v1.FileListing(files=files.values()))

    def file(self) -> Parts:
        return self.download(self.route, None)

    async def download(self, route: Route, listed: v1.ListedFile | None) -> Parts:
        # Some servers label a .gz as gzip-encoded when they may, and it would arrive unpacked.
        headers = {"Accept-Encoding": "identity"}
        async with self._client.get(route, self._uploading, **headers) as response:
            if response.status == HTTPStatus.NO_CONTENT:
                if listed:
                    raise Invalid("the upstream lists the file but has no content for it")
                return
            given = replies.attachment_name(response.headers.get("Content-Disposition", ""))
            name = replies.file_name(given, self._unit.sub_type or self._kind.name)
            yield v1.BodyPart(file=listed or v1.ListedFile(name=name))
            chunk = bytearray()
            async for data in response.content.iter_chunked(CHUNK_SIZE):
                chunk += data
                if len(chunk) >= CHUNK_SIZE:
                    yield v1.BodyPart(chunk=bytes(chunk))
                    chunk.clear()
            if chunk:
                yield v1.BodyPart(chunk=bytes(chunk))

    async def _pages(self, route: Route) -> AsyncGenerator[list[Row], None]:
        seen: set[str] = set()
        reply = await self._client.json(route, self._uploading)
        while reply is not None:
            yield replies.objects(reply, "rows")
            if not (cursor := as_text(reply.get("next"))):
                return
            if cursor in seen:
                raise Invalid("the upstream's cursor does not advance")
            seen.add(cursor)
            reply = await self._later_page(Route(route.segments, {**route.query, "cursor": cursor}))

    async def _later_page(self, route: Route) -> dict[str, object] | None:
        for delay in _PAGE_RETRY_DELAYS:
            try:
                return await self._client.json(route, self._uploading)
            except SourceError as error:
                if not error.retryable or error.retry_after > _LONGEST_PAGE_WAIT:
                    raise
                await asyncio.sleep(max(delay, error.retry_after))
        return await self._client.json(route, self._uploading)


async def _encoded(*tables: Callable[[], Iterable[v1.BodyPart]]) -> list[v1.BodyPart]:
    try:
        return await asyncio.to_thread(lambda: [part for table in tables for part in table()])
    except BadValue as error:
        raise Invalid(str(error)) from None
