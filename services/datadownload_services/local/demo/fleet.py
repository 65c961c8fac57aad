"""The simulated sites, and a day at one of them."""

import random
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

# No site has data from before this day.
COMMISSIONED = date(2020, 1, 1)

BATTERY, GATEWAY = 0, 1


@dataclass(frozen=True)
class Device:
    serial: str
    dev_type: int


@dataclass(frozen=True)
class Site:
    serial: str
    zone: ZoneInfo
    latitude: float
    longitude: float
    solar_kw: float
    batteries: int
    flaky: bool = False

    @property
    def devices(self) -> list[Device]:
        packs = [Device(f"{self.serial}-B{n + 1}", BATTERY) for n in range(self.batteries)]
        return [*packs, Device(f"{self.serial}-GW", GATEWAY)]


SITES = {
    site.serial: site
    for site in (
        Site("DEMO-BERLIN", ZoneInfo("Europe/Berlin"), 52.5, 13.4, 9.6, 1),
        Site("DEMO-PHOENIX", ZoneInfo("America/Phoenix"), 33.4, -112.1, 12.0, 2),
        Site("DEMO-BOSTON", ZoneInfo("America/New_York"), 42.4, -71.1, 7.2, 1),
        Site("DEMO-SYDNEY", ZoneInfo("Australia/Sydney"), -33.9, 151.2, 6.6, 1),
        Site("DEMO-SHENZHEN", ZoneInfo("Asia/Shanghai"), 22.5, 114.1, 20.0, 3),
        Site("DEMO-PUNE", ZoneInfo("Asia/Kolkata"), 18.5, 73.9, 5.0, 1),
        Site("DEMO-FLAKY", ZoneInfo("America/Santiago"), -33.4, -70.7, 8.0, 1, flaky=True),
    )
}
SITE_OF_DEVICE = {device.serial: site for site in SITES.values() for device in site.devices}


@dataclass(frozen=True)
class SiteDay:
    """One local day of a site, as much of it as has happened by `now`."""

    site: Site
    day: date
    now: datetime

    @property
    def start(self) -> datetime:
        return self._midnight(self.day)

    def moments(self, step: timedelta) -> list[datetime]:
        """Evenly spaced UTC instants, so a day on which the clocks change has more or fewer."""
        # Years are compared first, since the last day of the calendar has no next midnight.
        if self.day < COMMISSIONED or self.day.year > self.now.year + 1:
            return []
        start, end = self.start, self._midnight(self.day + timedelta(days=1))
        every = (start + n * step for n in range((end - start) // step))
        return [moment for moment in every if moment <= self.now]

    def dice(self, topic: str) -> random.Random:
        return random.Random(f"{self.site.serial} {self.day} {topic}")

    def local_text(self, moment: datetime) -> str:
        return clock_text(moment.astimezone(self.site.zone))

    def _midnight(self, day: date) -> datetime:
        return datetime.combine(day, time(), self.site.zone).astimezone(UTC)


def clock_text(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}"
