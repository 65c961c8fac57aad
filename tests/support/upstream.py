"""An upstream that speaks the `http` source's contract, in the test's own event loop.

Each test adds sites of its own, so that tests can share the upstream and a stack:

    site = upstream.add_site()                             UTC, one aPower and one aGate
    upstream.add_site(zone="Europe/Rome", devices=(0, 0, 2), mqtt_rows=3000, page_size=100)
    upstream.add_site(zone="Mars/Olympus", offset=5.5)     only its offset is usable
    upstream.add_site(zone=None)                           no zone at all
    upstream.add_site(empty=True)                          no data
    upstream.add_site(serial=upstream.new_serial("a/b"))

sites.py says what a test can do with a site. `upstream.new_serial()` is unknown to the upstream
until a site is added under it. `upstream.log` holds every request, those for unknown sites too.
"""

import itertools
from contextlib import asynccontextmanager
from urllib.parse import quote, unquote

from aiohttp import web

from tests.support.configured import serving
from tests.support.content import UpdateLog
from tests.support.sites import LOOKUP, Request, Site

_KINDS = {
    "": LOOKUP,
    "update-orders": "update-log",
    "ahub-updates": "update-log",
    "fault-records": "fault-record",
}


class Upstream:
    def __init__(self):
        self.url = ""
        self.log = []
        self.sites = {}
        self._sites_by_device = {}
        self._numbers = itertools.count(1)

    def new_serial(self, prefix="SITE"):
        return f"{prefix}-{next(self._numbers):05}"

    def add_site(self, *, serial=None, zone="UTC", offset=None, devices=(0, 1), **options):
        """`devices` is a list of devTypes, or a dict from serial to devType."""
        serial = serial or self.new_serial()
        assert serial not in self.sites
        if not isinstance(devices, dict):
            devices = {f"{serial}-D{n}": dev_type for n, dev_type in enumerate(devices)}
        site = self.sites[serial] = Site(serial, zone, offset, devices, **options)
        for device in devices:
            # A device that several sites list is served, and counted, by the first.
            self._sites_by_device.setdefault(device, site)
        return site

    async def handle(self, http):
        site, request = self._read(http)
        self.log.append(request)
        if site is None:
            return web.Response(status=404)
        site.log.append(request)
        for gate in site.gates:
            if gate.takes(request):
                await gate.opened.wait()
        fault = next((fault for fault in site.faults if fault.takes(request)), None)
        if fault and fault.reply:
            return fault.reply()
        reply = _reply(site, request)
        return await _cut_off(http, reply) if fault else reply

    def _read(self, http):
        path = http.raw_path.partition("?")[0]
        collection, serial, *rest = map(unquote, path.split("/")[1:])
        route, *ids = rest or [""]
        by_device = collection == "devices"
        site = (self._sites_by_device if by_device else self.sites).get(serial)
        return site, Request(
            site=site.serial if site else serial,
            kind=_KINDS.get(route, route),
            route=route,
            date=http.query.get("date", ""),
            sub_type=http.query.get("cmdType") or http.query.get("logType", ""),
            device=serial if by_device else "",
            ids=tuple(ids),
            cursor=http.query.get("cursor", ""),
            target=http.raw_path,
            headers=http.headers,
        )


@asynccontextmanager
async def running_upstream():
    upstream = Upstream()
    async with serving(upstream.handle) as upstream.url:
        yield upstream


def _reply(site, request):
    if request.kind == LOOKUP:
        devices = [{"sn": serial, "devType": its_type} for serial, its_type in site.devices.items()]
        return web.json_response(
            {"sn": site.serial, "zoneInfo": site.zone, "timeZone": site.offset, "devices": devices}
        )
    if request.kind == "fault-record" and request.ids:
        return _recording(site, request)
    content = site.content(
        request.kind, request.date, sub_type=request.sub_type, device=request.device
    )
    match request.kind:
        case "power-flow":
            return web.json_response(content or {"deviceTimeArray": []})
        case "mqtt-log" | "event-alarm":
            return _page(site, request, content or [])
        case "update-log":
            return _updates(site, request, content or UpdateLog())
        case "fault-record":
            rows = [
                {"faultId": file.fault_id, "subRecordId": file.sub_record_id, "fileName": file.name}
                for file in content or []
            ]
            return _page(site, request, rows)
    return _file(content.name, content.data) if content else web.Response(status=204)


def _page(site, request, rows):
    start = int(request.cursor.removeprefix("at ") or 0)
    end = start + site.page_size
    cursor = f"at {end}" if end < len(rows) else None
    return web.json_response({"rows": rows[start:end], "next": cursor})


def _updates(site, request, log):
    rows, key, details = {
        "update-orders": (log.orders, ("orderNo",), "versions"),
        "ahub-updates": (log.ahub_updates, ("orderNo", "ahubSn"), "files"),
    }[request.route]
    if not request.ids:
        return _page(site, request, [{k: v for k, v in r.items() if k != details} for r in rows])
    for row in rows:
        if tuple(row[name] for name in key) == request.ids:
            return web.json_response({details: row[details]})
    return web.Response(status=404)


def _recording(site, request):
    # The route names no date, so the file is looked for in the days that were listed.
    listings = site.requests(kind="fault-record", device=request.device, ids=())
    for date in dict.fromkeys(listing.date for listing in reversed(listings)):
        for file in site.content("fault-record", date, device=request.device) or []:
            if file.ids == request.ids:
                no_data = file.data is None
                return web.Response(status=204) if no_data else _file("attachment.bin", file.data)
    return web.Response(status=404)


def _file(name, data):
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    return web.Response(body=data, headers={"Content-Disposition": disposition})


async def _cut_off(http, whole):
    partial = web.StreamResponse(headers=whole.headers)
    partial.content_length = len(whole.body)
    await partial.prepare(http)
    await partial.write(whole.body[: len(whole.body) // 2])
    http.transport.close()
    return partial
