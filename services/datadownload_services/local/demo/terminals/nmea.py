"""What a receiver knows at one moment, as NMEA 4.11 sentences."""

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import reduce

from datadownload_services.local.demo.terminals.sky import Constellation, Place, Sighting

_KNOTS = 3600 / 1852
_GSA_SLOTS, _GSV_SLOTS = 12, 4


@dataclass(frozen=True)
class Quality:
    # As GGA and RMC say it.
    digit: int
    letter: str
    # The standard deviation of a position, in metres.
    error: float


NO_FIX = Quality(0, "N", 0)
SINGLE = Quality(1, "A", 1.2)
DIFFERENTIAL = Quality(2, "D", 0.4)
RTK_FIXED = Quality(4, "R", 0.012)
RTK_FLOAT = Quality(5, "F", 0.2)


@dataclass(frozen=True)
class Epoch:
    # In UTC.
    time: datetime
    quality: Quality
    place: Place
    geoid_separation: float
    # In metres a second, and degrees from north.
    speed: float
    course: float
    sky: Mapping[Constellation, Sequence[Sighting]]

    @property
    def has_fix(self) -> bool:
        return self.quality != NO_FIX

    def used(self, constellation: Constellation) -> list[Sighting]:
        return [seen for seen in self.sky[constellation] if self.has_fix and seen.cn0][:_GSA_SLOTS]


def sentences(epoch: Epoch) -> bytes:
    return b"".join(_sentence(",".join(map(str, fields))) for fields in _all_fields(epoch))


def _sentence(body: str) -> bytes:
    return f"${body}*{reduce(operator.xor, body.encode()):02X}\r\n".encode()


def _all_fields(epoch: Epoch) -> Iterator[Sequence[object]]:
    def fixed(*fields: object) -> Sequence[object]:
        """Without a fix, a receiver leaves these empty."""
        return fields if epoch.has_fix else [""] * len(fields)

    place, quality = epoch.place, epoch.quality
    clock = f"{epoch.time:%H%M%S}.{epoch.time.microsecond // 10_000:02}"
    position = fixed(*angle(place.latitude, 2, "NS"), *angle(place.longitude, 3, "EW"))
    used = sum(len(epoch.used(constellation)) for constellation in epoch.sky)
    pdop, hdop, vdop = fixed(*(f"{part / math.sqrt(used or 1):.2f}" for part in (5.5, 3.3, 4.4)))

    motion = fixed(f"{epoch.speed * _KNOTS:.3f}", f"{epoch.course:.1f}")
    status, date = "A" if epoch.has_fix else "V", f"{epoch.time:%d%m%y}"
    yield "GNRMC", clock, status, *position, *motion, date, "", "", quality.letter, "V"

    separation = epoch.geoid_separation
    heights = fixed(f"{place.height - separation:.3f}", "M", f"{separation:.1f}", "M")
    corrections = ("", "") if quality in (NO_FIX, SINGLE) else ("1.0", "0001")
    yield "GNGGA", clock, *position, quality.digit, f"{used:02}", hdop, *heights, *corrections

    for constellation in epoch.sky:
        ids = [_id(constellation, seen) for seen in epoch.used(constellation)]
        slots = ids + [""] * (_GSA_SLOTS - len(ids))
        yield "GNGSA", "A", 3 if ids else 1, *slots, pdop, hdop, vdop, constellation.system_id
    for constellation, sightings in epoch.sky.items():
        yield from _satellite_fields(constellation, sightings)

    rms, major, minor, up = (f"{quality.error * part:.3f}" for part in (1.5, 1.1, 0.9, 1.8))
    yield "GNGST", clock, *fixed(rms, major, minor, "0.0", major, minor, up)


def _satellite_fields(
    constellation: Constellation, sightings: Sequence[Sighting]
) -> Iterator[Sequence[object]]:
    starts = range(0, len(sightings), _GSV_SLOTS)
    for number, start in enumerate(starts, 1):
        fields = [f"{constellation.talker}GSV", len(starts), number, f"{len(sightings):02}"]
        for seen in sightings[start : start + _GSV_SLOTS]:
            direction = f"{int(seen.elevation):02}", f"{int(seen.azimuth):03}"
            fields += [_id(constellation, seen), *direction, seen.cn0 or ""]
        yield *fields, constellation.signal_id


def _id(constellation: Constellation, seen: Sighting) -> str:
    return f"{constellation.first_id + seen.number:02}"


def angle(degrees: float, digits: int, sides: str) -> tuple[str, str]:
    # Rounded first, so that the minutes never come to 60.
    whole, minutes = divmod(round(abs(degrees) * 60, 7), 60)
    return f"{int(whole):0{digits}}{minutes:010.7f}", sides[degrees < 0]
