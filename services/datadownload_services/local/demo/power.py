"""A house with solar panels and a battery. Power is in kW, positive when it feeds the house."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import IntEnum

from datadownload_services.local.demo.fleet import Site, SiteDay

STEP = timedelta(minutes=5)

_STEP_HOURS = STEP / timedelta(hours=1)
_PACK_KWH, _PACK_KW = 13.5, 5.0
_RESERVE = 0.1


class RunStatus(IntEnum):
    STANDBY = 0
    CHARGING = 1
    DISCHARGING = 2


@dataclass(frozen=True)
class Reading:
    moment: datetime
    solar: float
    load: float
    battery: float
    charge_percent: float
    solar_kwh: float

    @property
    def grid(self) -> float:
        return round(self.load - self.solar - self.battery, 3)

    @property
    def status(self) -> RunStatus:
        if self.battery == 0:
            return RunStatus.STANDBY
        return RunStatus.DISCHARGING if self.battery > 0 else RunStatus.CHARGING


def readings(day: SiteDay) -> Iterator[Reading]:
    site, dice = day.site, day.dice("power")
    capacity, limit = site.batteries * _PACK_KWH, site.batteries * _PACK_KW
    stored, solar_kwh = capacity * dice.uniform(0.25, 0.5), 0.0
    overcast, cloud = dice.betavariate(1, 3), 0.0
    for moment in day.moments(STEP):
        cloud = 0.8 * cloud + 0.2 * min(0.95, overcast * dice.expovariate(1))
        solar = round(0.9 * site.solar_kw * _sun_height(site, moment) * (1 - cloud), 3)
        load = round(_household_load(site, moment) * dice.uniform(0.85, 1.2), 3)
        can_give = min(limit, max(0, stored - _RESERVE * capacity) / _STEP_HOURS)
        can_take = min(limit, max(0, capacity - stored) / _STEP_HOURS)
        battery = round(max(-can_take, min(can_give, load - solar)), 3) or 0.0
        stored -= battery * _STEP_HOURS
        solar_kwh += solar * _STEP_HOURS
        charge = round(100 * stored / capacity, 1)
        yield Reading(moment, solar, load, battery, charge, round(solar_kwh, 3))


def power_flow(day: SiteDay) -> dict[str, object]:
    points = list(readings(day))
    return {
        "index": len(points),
        "deviceTimeArray": [day.local_text(point.moment) for point in points],
        "powerFhpArray": [point.battery for point in points],
        "powerGenArray": [0.0] * len(points),
        "powerLoadArray": [point.load for point in points],
        "powerSunArray": [point.solar for point in points],
        "powerUtiArray": [point.grid for point in points],
        "socArray": [point.charge_percent for point in points],
        "kwhTotalArray": [point.solar_kwh for point in points],
        "runStatusArray": [point.status for point in points],
    }


def _sun_height(site: Site, moment: datetime) -> float:
    """The sine of the sun's elevation at a UTC instant, and 0 at night."""
    season = 2 * math.pi * (moment.timetuple().tm_yday - 81) / 365
    declination, latitude = math.radians(23.44) * math.sin(season), math.radians(site.latitude)
    hour_angle = math.radians(15 * (moment.hour + moment.minute / 60 - 12) + site.longitude)
    height = math.sin(latitude) * math.sin(declination)
    height += math.cos(latitude) * math.cos(declination) * math.cos(hour_angle)
    return max(0.0, height)


def _household_load(site: Site, moment: datetime) -> float:
    local = moment.astimezone(site.zone)
    hour = local.hour + local.minute / 60
    breakfast, evening = math.exp(-((hour - 7.5) ** 2)), math.exp(-((hour - 19) ** 2) / 5)
    return site.batteries * (0.4 + 1.1 * breakfast + 1.9 * evening)
