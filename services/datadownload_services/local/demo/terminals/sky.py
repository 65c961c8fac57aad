"""Satellites on circular orbits, as they look from a place on the ground."""

import math
from dataclasses import dataclass

Vector = tuple[float, float, float]

_EQUATORIAL_RADIUS = 6_378_137.0
_ECCENTRICITY_SQUARED = 0.00669437999014
_GRAVITY = 3.986004418e14
_EARTH_RADIANS_A_SECOND = 7.2921151467e-5
_LOWEST_ELEVATION = 8


@dataclass(frozen=True)
class Place:
    latitude: float
    longitude: float
    # Above the ellipsoid.
    height: float

    def moved(self, east: float, north: float, up: float) -> "Place":
        """By metres, and not far."""
        degrees = math.degrees(1 / _EQUATORIAL_RADIUS)
        return Place(
            self.latitude + north * degrees,
            self.longitude + east * degrees / math.cos(math.radians(self.latitude)),
            self.height + up,
        )

    def earth_centred(self) -> Vector:
        latitude, longitude = math.radians(self.latitude), math.radians(self.longitude)
        normal = _EQUATORIAL_RADIUS / math.sqrt(1 - _ECCENTRICITY_SQUARED * math.sin(latitude) ** 2)
        across = (normal + self.height) * math.cos(latitude)
        z = (normal * (1 - _ECCENTRICITY_SQUARED) + self.height) * math.sin(latitude)
        return (*_turned(across, 0, longitude), z)


@dataclass(frozen=True)
class Constellation:
    talker: str
    # NMEA's numbers for it, for its first satellite and for its civil signal.
    system_id: int
    first_id: int
    signal_id: int
    # The type of its RTCM message of observations, MSM4.
    message_type: int
    planes: int
    inclination: float
    radius: float


GPS = Constellation("GP", 1, 1, 1, 1074, 6, 55.0, 26_560e3)
GLONASS = Constellation("GL", 2, 65, 1, 1084, 3, 64.8, 25_510e3)
GALILEO = Constellation("GA", 3, 1, 7, 1094, 3, 56.0, 29_600e3)
BEIDOU = Constellation("GB", 4, 1, 1, 1124, 3, 55.0, 27_906e3)

_SATELLITES = 24


@dataclass(frozen=True)
class Sighting:
    # From 0, within its constellation.
    number: int
    elevation: float
    azimuth: float
    distance: float
    # None if it is not tracked.
    cn0: int | None


def in_view(constellation: Constellation, place: Place, seconds: float) -> list[Sighting]:
    here, found = place.earth_centred(), []
    for number in range(_SATELLITES):
        there = _position(constellation, number, seconds)
        x, y, z = (far - near for far, near in zip(there, here, strict=True))
        outward, east = _turned(x, y, -math.radians(place.longitude))
        up, north = _turned(outward, z, -math.radians(place.latitude))
        elevation = math.degrees(math.atan2(up, math.hypot(east, north)))
        if elevation >= _LOWEST_ELEVATION:
            azimuth = math.degrees(math.atan2(east, north)) % 360
            cn0 = 29 + 20 * math.sin(math.radians(elevation)) + 2 * math.sin(seconds / 7 + number)
            found.append(Sighting(number, elevation, azimuth, math.hypot(x, y, z), round(cn0)))
    return found


def _position(constellation: Constellation, number: int, seconds: float) -> Vector:
    radius, plane = constellation.radius, number % constellation.planes
    along = math.tau * number / _SATELLITES + seconds * math.sqrt(_GRAVITY / radius**3)
    x, flat_y = _turned(radius, 0, along)
    y, z = _turned(flat_y, 0, math.radians(constellation.inclination))
    node = math.tau * plane / constellation.planes + constellation.system_id
    return (*_turned(x, y, node - seconds * _EARTH_RADIANS_A_SECOND), z)


def _turned(x: float, y: float, angle: float) -> tuple[float, float]:
    return x * math.cos(angle) - y * math.sin(angle), x * math.sin(angle) + y * math.cos(angle)
