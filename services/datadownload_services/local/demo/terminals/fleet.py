"""The simulated terminals, and the message that each sends at a given time."""

import math
import random
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from datadownload_services.local.demo.terminals import nmea, rtcm
from datadownload_services.local.demo.terminals.sky import (
    BEIDOU,
    GALILEO,
    GLONASS,
    GPS,
    Constellation,
    Place,
    in_view,
)

# A terminal that loses its fix has none for the first seconds of each round, and then a plain one.
_ROUND, _WITHOUT_FIX, _WITHOUT_CORRECTIONS = 120, 20, 35
# What blocks its sky leaves only the satellites above this.
_GAP_ELEVATION = 70


@dataclass(frozen=True)
class Route:
    """A closed curve about a terminal's home, as wide and as long as twice these metres."""

    east: float
    north: float
    lap_seconds: float
    # 1 gives an oval, 2 a figure of eight, and more the passes over a field.
    passes: int = 1

    def offset(self, seconds: float) -> tuple[float, float]:
        angle = math.tau * seconds / self.lap_seconds
        return self.east * math.cos(angle), self.north * math.sin(self.passes * angle)


@dataclass(frozen=True)
class Terminal:
    id: str
    # Seconds between its messages.
    period: int
    home: Place
    geoid_separation: float
    quality: nmea.Quality
    route: Route = Route(0, 0, 1)
    constellations: tuple[Constellation, ...] = (GPS, GLONASS, GALILEO, BEIDOU)
    is_base: bool = False
    loses_fix: bool = False

    def payload(self, time: datetime) -> bytes:
        epoch = self.epoch(time)
        return nmea.sentences(epoch) + (rtcm.frames(epoch) if self.is_base else b"")

    def epoch(self, time: datetime) -> nmea.Epoch:
        seconds = time.timestamp()
        quality = self._quality(seconds)
        sky = {system: in_view(system, self.home, seconds) for system in self.constellations}
        if quality == nmea.NO_FIX:
            for system, sightings in sky.items():
                sky[system] = [
                    seen if seen.elevation > _GAP_ELEVATION else replace(seen, cn0=None)
                    for seen in sightings
                ]
        east, north = self.route.offset(seconds)
        next_east, next_north = self.route.offset(seconds + 1)
        step = next_east - east, next_north - north
        # A base station reports the position that it was surveyed at.
        error = 0 if self.is_base else quality.error
        dice = random.Random(f"{self.id} {seconds}")
        return nmea.Epoch(
            time=time.astimezone(UTC),
            quality=quality,
            place=self.home.moved(*(dice.gauss(metres, error) for metres in (east, north, 0))),
            geoid_separation=self.geoid_separation,
            speed=math.hypot(*step),
            course=int(math.degrees(math.atan2(*step)) % 360) if any(step) else 0,
            sky=sky,
        )

    def _quality(self, seconds: float) -> nmea.Quality:
        if not self.loses_fix or seconds % _ROUND >= _WITHOUT_CORRECTIONS:
            return self.quality
        return nmea.NO_FIX if seconds % _ROUND < _WITHOUT_FIX else nmea.SINGLE


BASE = Terminal("DEMO-BASE", 5, Place(52.7412, 13.0218, 81.4), 39.6, nmea.RTK_FIXED, is_base=True)
TRACTOR = Terminal(
    "DEMO-TRACTOR", 1, Place(52.7465, 13.0342, 77.9), 39.6, nmea.RTK_FIXED, Route(90, 40, 600, 7)
)
FERRY = Terminal(
    "DEMO-FERRY",
    3,
    Place(-33.8523, 151.2312, 26.1),
    22.3,
    nmea.DIFFERENTIAL,
    Route(900, 150, 600),
    (GPS, GALILEO),
)
VAN = Terminal(
    "DEMO-VAN",
    2,
    Place(22.5431, 114.0579, 12.5),
    -2.8,
    nmea.RTK_FLOAT,
    Route(500, 300, 420, 2),
    (GPS, BEIDOU),
    loses_fix=True,
)
BUOY = Terminal(
    "DEMO-BUOY", 10, Place(42.3461, -70.6512, -26.4), -28.2, nmea.SINGLE, Route(12, 8, 900), (GPS,)
)

TERMINALS = (BASE, TRACTOR, FERRY, VAN, BUOY)
