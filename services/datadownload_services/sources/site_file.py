"""Sites from a CSV of serials and zones, which is read again when it changes."""

import asyncio
import re
from collections import defaultdict
from contextlib import closing

from datadownload import v1
from datadownload_services.formats.csv_header import run_together
from datadownload_services.formats.csv_reader import BadCsv, CsvReader, Row
from datadownload_services.formats.spreadsheet_cells import bare, problem_with_serial
from datadownload_services.kinds.days import choose_zone
from datadownload_services.runtime.settings import SiteFileSettings, bad_setting
from datadownload_services.sources.errors import Invalid, SourceError
from datadownload_services.sources.names import devices_from
from datadownload_services.sources.source import Site

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
# What keeps a spreadsheet from taking an offset for a formula.
_BEFORE_OFFSET = re.compile(r"^(UTC|GMT|') ?(?=[-+])", re.IGNORECASE)
_REAL_OFFSET = re.compile(r"[-+](\d\d:00|(?!00)\d\d:(30|45))")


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
        return (await self._current()).get(serial)

    async def count(self) -> int:
        return len(await self._current())

    async def _current(self) -> dict[str, Site]:
        try:
            async with self._reading:
                await asyncio.to_thread(self._refresh)
        except OSError as error:
            raise SourceError("the file of sites cannot be read", detail=str(error)) from None
        except BadCsv as error:
            # Somebody may be saving it just now.
            raise Invalid(f"the file of sites: {error}", retryable=True) from None
        return self._sites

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
    if not rows.read_header(["serial", "zone"], ["device", "devType"], fold=run_together):
        raise BadCsv("it is empty; it needs the columns serial and zone")
    zones: dict[str, v1.Zone | None] = {}
    devices = defaultdict[str, list[tuple[str, str]]](list)
    for row in rows:
        try:
            if not (serial := _serial(row, "serial")):
                raise Invalid("it has no serial")
            zone = _zone(given) if (given := bare(row.cells["zone"])) else zones.get(serial)
            if zones.get(serial) not in (None, zone):
                raise Invalid(f"{serial} has another zone further up")
            zones[serial] = zone
            if device := _serial(row, "device"):
                # pandas writes 1.0 in a column of whole numbers that has gaps.
                dev_type = re.sub(r"[.,]0+$", "", bare(row.cells.get("devType", "")))
                devices_from([(device, dev_type)])
                devices[serial].append((device, dev_type))
        except Invalid as error:
            raise rows.problem(row, str(error)) from None
    return {serial: Site(zone, devices_from(devices[serial])) for serial, zone in zones.items()}


def _serial(row: Row, column: str) -> str:
    serial = bare(row.cells.get(column, ""))
    if problem := problem_with_serial(serial):
        raise Invalid(f"{column}: {problem}")
    if _CONTROL.search(serial):
        raise Invalid(f"{column}: {serial[:60]!r} holds a control character")
    return serial


def _zone(given: str) -> v1.Zone:
    offset = _BEFORE_OFFSET.sub("", given.replace("\u2212", "-")).replace(",", ".")
    zone = choose_zone(given, offset)
    # A spreadsheet turns +05:30 into 0.229, a part of a day, and 5.30 is not five and a half.
    if zone is None or ("." in offset and not _REAL_OFFSET.fullmatch(zone.name)):
        advice = "write a name such as Europe/Rome, or an offset such as UTC+05:30"
        raise Invalid(f"{given[:60]!r} is not a zone; {advice}")
    return zone
