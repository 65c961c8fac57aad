"""Sites from a CSV of serials and zones, which is read again when it changes."""

import asyncio
from collections import defaultdict
from contextlib import closing

from datadownload import v1
from datadownload_services.kinds.days import choose_zone
from datadownload_services.runtime.csv_reader import BadCsv, CsvReader
from datadownload_services.runtime.settings import SiteFileSettings, bad_setting
from datadownload_services.sources.names import devices_from
from datadownload_services.sources.source import Invalid, Site, SourceError


class SiteFile:
    def __init__(self, settings: SiteFileSettings) -> None:
        self._settings = settings
        self._sites: dict[str, Site] = {}
        self._version = ""
        self._reading = asyncio.Lock()
        try:
            self._refresh()
        except (OSError, BadCsv) as error:
            problem = error.strerror if isinstance(error, OSError) else error
            raise bad_setting("sites.file", f"{settings.file}: {problem}") from None

    @property
    def identity(self) -> v1.SourceIdentity:
        """Changes with the file, so that no cache outlives a correction."""
        try:
            return v1.SourceIdentity(name="sites.file", revision=self._current_version())
        except OSError:
            return v1.SourceIdentity(name="sites.file", revision=self._version)

    async def site(self, serial: str) -> Site | None:
        try:
            async with self._reading:
                await asyncio.to_thread(self._refresh)
        except OSError as error:
            raise SourceError("the file of sites cannot be read", detail=str(error)) from None
        except BadCsv as error:
            # Somebody may be saving it just now.
            raise Invalid(f"the file of sites: {error}", retryable=True) from None
        return self._sites.get(serial)

    def _current_version(self) -> str:
        status = self._settings.file.stat()
        return f"{status.st_mtime_ns} {status.st_size}"

    def _refresh(self) -> None:
        if (version := self._current_version()) != self._version:
            file = self._settings.file.open("rb")
            with closing(CsvReader(file, self._settings, "sites")) as rows:
                self._sites = _read(rows)
            self._version = version


def _read(rows: CsvReader) -> dict[str, Site]:
    """A site with several devices has a row for each, and needs its zone in only one."""
    if not rows.read_header(["serial", "zone"], ["device", "devType"]):
        raise BadCsv("it is empty; it needs the columns serial and zone")
    zones: dict[str, v1.Zone | None] = {}
    devices = defaultdict[str, list[tuple[str, str]]](list)
    for row in rows:
        serial, given = row.cells["serial"].strip(), row.cells["zone"].strip()
        zone = choose_zone(given, given) if given else zones.get(serial)
        if not serial:
            raise rows.problem(row, "it has no serial")
        if given and zone is None:
            advice = "write a name such as Europe/Rome, or an offset such as +05:30"
            raise rows.problem(row, f"{given[:60]!r} is not a zone; {advice}")
        if zones.get(serial) not in (None, zone):
            raise rows.problem(row, f"{serial} has another zone further up")
        zones[serial] = zone
        if device := row.cells.get("device", "").strip():
            devices[serial].append((device, row.cells.get("devType", "").strip()))
            try:
                devices_from(devices[serial][-1:])
            except Invalid as error:
                raise rows.problem(row, str(error)) from None
    return {serial: Site(zone, devices_from(devices[serial])) for serial, zone in zones.items()}
