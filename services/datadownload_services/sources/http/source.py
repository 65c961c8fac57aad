"""The `http` source: requests and JMESPath mappings for each kind."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, nullcontext
from functools import cache
from urllib.parse import unquote

from datadownload import v1
from datadownload_services.kinds.days import choose_zone
from datadownload_services.kinds.kind import Kind
from datadownload_services.kinds.registry import Kinds
from datadownload_services.runtime.settings import bad_setting
from datadownload_services.sources import templates
from datadownload_services.sources.http.client import HttpClient, new_session
from datadownload_services.sources.http.credentials import Credentials
from datadownload_services.sources.http.downloads import Download, Listing
from datadownload_services.sources.http.expressions import Expression
from datadownload_services.sources.http.paging import Fetch
from datadownload_services.sources.http.readings import Reading, Upstream
from datadownload_services.sources.http.replies import Envelope, Missing
from datadownload_services.sources.http.settings import (
    HttpKindSettings,
    HttpSettings,
    SitesSettings,
    contract_values,
)
from datadownload_services.sources.names import devices_from
from datadownload_services.sources.sharing import Sharing
from datadownload_services.sources.source import Parts, Site, Source, WhileUploading


@cache
def _contract() -> HttpSettings:
    return HttpSettings.model_validate({"url": "http://localhost", **contract_values()})


class _Tables:
    def __init__(
        self, upstream: Upstream, kind: Kind, settings: HttpKindSettings, key: str
    ) -> None:
        if settings.file:
            raise bad_setting(f"{key}.file", f"does not apply, since {kind.name} is rows")
        self._readings = [Reading(upstream, kind, settings, key)]
        for number, more in enumerate(settings.also):
            self._readings.append(Reading(upstream, kind, more, f"{key}.also.{number}"))
        self.tables = [table for reading in self._readings for table in reading.tables]
        self.first_url = self._readings[0].rows.first_url
        self.names = self._readings[0].rows.names

    async def parts(self, fetch: Fetch) -> Parts:
        for reading in self._readings:
            async with aclosing(reading.parts(fetch)) as parts:
                async for part in parts:
                    yield part


class _Sites:
    def __init__(self, upstream: Upstream, settings: SitesSettings, key: str) -> None:
        self._template = upstream.template(settings, key, ["site"])
        if "site" not in self._template.names:
            raise bad_setting(f"{key}.url", "the request never uses {site}")
        names = ("record", "zone", "offset", "devices", "device", "dev_type")
        self._finds = {
            name: Expression(getattr(settings, name) or "`null`", f"{key}.{name}") for name in names
        }

    async def find(self, client: HttpClient, serial: str) -> Site | None:
        try:
            reply = await client.json(self._template.request({"site": serial}), nullcontext)
        except Missing:
            return None
        finds = self._finds
        if reply is None or (record := finds["record"].find(reply.value)) is None:
            return None
        if not isinstance(record, dict):
            raise finds["record"].lacking("object", reply.value)
        zone, offset = finds["zone"].find(record), finds["offset"].find(record)
        devices = finds["devices"].find(record)
        if not isinstance(devices, list | None):
            raise finds["devices"].lacking("list", record)
        return Site(
            choose_zone(zone, zone if offset is None else offset),
            devices_from(
                (finds["device"].find(d), finds["dev_type"].find(d)) for d in devices or ()
            ),
        )


class HttpSource(Source[HttpSettings]):
    settings_class = HttpSettings

    def __init__(self, name: str, settings: HttpSettings, kinds: Kinds) -> None:
        super().__init__(name, settings, kinds)
        self._secrets = templates.Secrets()
        upstream = Upstream(str(settings.url).rstrip("/"), self._secrets)
        self._credentials = Credentials(upstream.base, settings, self.key, self._secrets)
        self._envelope = None
        if settings.envelope:
            self._envelope = Envelope(settings.envelope, f"{self.key}.envelope", self._secrets)
        sites, mappings = settings.sites, settings.kinds
        if settings.contract or (settings.contract is None and not sites and not mappings):
            sites, mappings = sites or _contract().sites, _contract().kinds | mappings
        if sites:
            self.knows_sites = True
            self._sites = _Sites(upstream, sites, f"{self.key}.sites")
        self._mapped = {name: self._map(upstream, name, each) for name, each in mappings.items()}
        for kind_name, mapped in self._mapped.items():
            self.note_request(kinds.get(kind_name), mapped.names)

    def _map(
        self, upstream: Upstream, name: str, mapping: HttpKindSettings
    ) -> _Tables | Download | Listing:
        # What the contract maps is the product's to change, so it is no part of what is compared.
        own = mapping.model_dump(mode="json", exclude_defaults=True, exclude={"sample_sub_type"})
        about_replies = self.settings.model_dump(
            mode="json", exclude_defaults=True, include={"envelope", "empty_statuses"}
        )
        kind = self.serve(name, (own if name in self.settings.kinds else {}) | about_replies)
        key = f"{self.key}.kinds.{name}"
        if mapping.sample_sub_type:
            self.sample_sub_types[name] = mapping.sample_sub_type
        if kind.storage == v1.STORAGE_TYPE_FILE:
            self.rules[name].file_name = mapping.url.partition("?")[0].rpartition("/")[2]
            return Download(upstream, kind, mapping, key)
        if kind.storage == v1.STORAGE_TYPE_FILE_LIST:
            return Listing(upstream, kind, mapping, key)
        tables = _Tables(upstream, kind, mapping, key)
        if name in self.settings.kinds:
            self.tables[name] = tables.tables
        return tables

    @asynccontextmanager
    async def opened(self, sharing: Sharing) -> AsyncIterator[None]:
        async with new_session(self.settings.timeout) as session, super().opened(sharing):
            name, credentials = self.identity.name, self._credentials
            self._client = HttpClient(
                name, self.settings, session, sharing, credentials, self._envelope
            )
            yield

    async def site(self, serial: str) -> Site | None:
        return await self._sites.find(self._client, serial)

    def fetch(self, kind: Kind, unit: v1.Unit, uploading: WhileUploading) -> Parts:
        return self._mapped[kind.name].parts(Fetch(self._client, unit, uploading))

    def fetch_for_check(self, kind: Kind, unit: v1.Unit, found: Counter[str]) -> Parts:
        return self._mapped[kind.name].parts(Fetch(self._client, unit, nullcontext, found))

    def fetch_listed(
        self, kind: Kind, unit: v1.Unit, file: v1.ListedFile, uploading: WhileUploading
    ) -> Parts:
        listing = self._mapped[kind.name]
        assert isinstance(listing, Listing)
        return listing.file(Fetch(self._client, unit, uploading), file)

    def locate(self, kind: Kind, unit: v1.Unit) -> str:
        url = self._mapped[kind.name].first_url(templates.values_of(unit))
        hidden = self._secrets.hide(unquote(url))
        return url if hidden == unquote(url) else hidden
