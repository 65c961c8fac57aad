"""The fields of NMEA sentences. One that is empty, missing or unreadable is left out, alone."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

# JSON, with the field names of the event's message in gnss.proto.
Body = dict[str, Any]

_TIME = re.compile(r"([01]\d|2[0-3])([0-5]\d)([0-5]\d|60)(?:\.(\d{0,6})\d*)?")
_ANGLE = re.compile(r"(\d{1,3})([0-5]\d(?:\.\d*)?)")
# Beyond any real field, and within an int32.
_LIMIT = 1e9
# GPS began in 1980, and a receiver that does not know the date says so.
_FIRST_YEAR = 1980
_PADDING = [""] * 14
_HEX_DIGITS = {digit: int(digit, 16) for digit in "0123456789ABCDEFabcdef"}


class Sentence(NamedTuple):
    type: str
    talker: str
    body: Body
    time_of_day: timedelta | None = None
    # The midnight, in UTC, that begins its date.
    day: datetime | None = None


def read_sentence(text: str) -> Sentence | None:
    """`text` is what stands between `$` and `*`. None for a type that makes no event."""
    read = _READERS.get(text[2:6])
    # P begins a maker's own sentence: Garmin's PGRMC is no RMC.
    if read is None or text[0] == "P" or not text[:2].isalnum():
        return None
    return read(text[:2], text[6:].split(","))


def _gga(talker: str, fields: list[str]) -> Sentence:
    fields += _PADDING
    quality = _whole(fields[5])
    body = _given(
        **_position(fields[1:5], has_fix=bool(quality)),
        quality=quality,
        satellites_used=_whole(fields[6]),
        hdop=_decimal(fields[7]),
        altitude=_decimal(fields[8]),
        geoid_separation=_decimal(fields[10]),
        correction_age_seconds=_decimal(fields[12]),
        station=fields[13] or None,
    )
    return Sentence("nmea_gga", talker, body, _time_of_day(fields[0]))


def _rmc(talker: str, fields: list[str]) -> Sentence:
    fields += _PADDING
    valid = fields[1] in ("A", "D")
    body = _given(
        **_position(fields[2:6], has_fix=valid),
        valid=valid,
        speed_knots=_decimal(fields[6]),
        course=_decimal(fields[7]),
        mode=fields[11] or None,
    )
    return Sentence("nmea_rmc", talker, body, _time_of_day(fields[0]), _day(fields[8]))


def _gsv(talker: str, fields: list[str]) -> Sentence:
    # Satellites take four fields each, so one field more is NMEA 4.10's signal id.
    has_signal = len(fields) > 3 and len(fields) % 4 == 0
    signal_id = _HEX_DIGITS.get(fields.pop()) if has_signal else None
    numbers = [*map(_whole, fields), None, None, None]
    satellites = []
    for place in range(3, len(fields), 4):
        number, elevation, azimuth, cn0 = numbers[place : place + 4]
        if number:
            satellite = {"id": number, "elevation": elevation, "azimuth": azimuth, "cn0": cn0}
            is_whole = elevation is not None and azimuth is not None and cn0 is not None
            satellites.append(satellite if is_whole else _given(**satellite))
    body = _given(
        sentence_count=numbers[0],
        sentence_number=numbers[1],
        satellites_in_view=numbers[2],
        satellites=satellites,
        signal_id=signal_id,
    )
    return Sentence("nmea_gsv", talker, body)


def _gsa(talker: str, fields: list[str]) -> Sentence:
    # Not every receiver has the standard's 12 places for satellites, so count from the end.
    # NMEA 4.10's system id is one digit, where a dilution has a point.
    has_system = len(fields) > 5 and fields[-1] in _HEX_DIGITS and len(fields) != 17
    has_system |= len(fields) == 18 and not fields[-1]
    system_id = _HEX_DIGITS.get(fields.pop()) if has_system else None
    fields += _PADDING[: max(5 - len(fields), 0)]
    body = _given(
        mode=fields[0] or None,
        fix_type=_whole(fields[1]),
        satellite_ids=list(filter(None, map(_whole, fields[2:-3]))),
        pdop=_decimal(fields[-3]),
        hdop=_decimal(fields[-2]),
        vdop=_decimal(fields[-1]),
        system_id=system_id,
    )
    return Sentence("nmea_gsa", talker, body)


def _gst(talker: str, fields: list[str]) -> Sentence:
    fields += _PADDING
    body = _given(
        rms=_decimal(fields[1]),
        semi_major=_decimal(fields[2]),
        semi_minor=_decimal(fields[3]),
        orientation=_decimal(fields[4]),
        latitude_error=_decimal(fields[5]),
        longitude_error=_decimal(fields[6]),
        altitude_error=_decimal(fields[7]),
    )
    return Sentence("nmea_gst", talker, body, _time_of_day(fields[0]))


_READERS: dict[str, Callable[[str, list[str]], Sentence]] = {
    "GGA,": _gga,
    "RMC,": _rmc,
    "GSV,": _gsv,
    "GSA,": _gsa,
    "GST,": _gst,
}


def _given(**fields: object) -> Body:
    return {name: value for name, value in fields.items() if value is not None}


def _decimal(text: str) -> float | None:
    if not text or "_" in text:
        return None
    try:
        value = float(text)
    except ValueError:
        return None
    # Not true of NaN, which JSON lacks.
    return value if -_LIMIT < value < _LIMIT else None


# Most fields are these, and they take few values.
@lru_cache(maxsize=4096)
def _whole(text: str) -> int | None:
    """Some receivers give elevations and signal strengths a fraction."""
    value = _decimal(text)
    return None if value is None else round(value)


def _position(fields: list[str], *, has_fix: bool) -> Body:
    latitude = _angle(fields[0], fields[1], ("N", "S"), 90)
    longitude = _angle(fields[2], fields[3], ("E", "W"), 180)
    # Some receivers fill the fields with zeros until they have a fix.
    if latitude is None or longitude is None or not (has_fix or latitude or longitude):
        return {}
    return {"latitude": latitude, "longitude": longitude}


def _angle(text: str, side: str, sides: tuple[str, str], limit: int) -> float | None:
    if side not in sides or not (found := _ANGLE.fullmatch(text)):
        return None
    degrees = round(int(found[1]) + float(found[2]) / 60, 11)
    if degrees > limit:
        return None
    return degrees if side == sides[0] else -degrees


def _time_of_day(text: str) -> timedelta | None:
    if not (found := _TIME.fullmatch(text)):
        return None
    hours, minutes, seconds, fraction = found.groups("")
    if seconds == "60":
        # A leap second stays in its day, and in its order.
        seconds, fraction = "59", "999999"
    total = int(hours) * 3600 + int(minutes) * 60 + int(seconds)
    return timedelta(0, total, int(fraction.ljust(6, "0")))


def _day(text: str) -> datetime | None:
    if len(text) != 6 or not text.isdecimal():
        return None
    year = _FIRST_YEAR + (int(text[4:]) - _FIRST_YEAR) % 100
    try:
        return datetime(year, int(text[2:4]), int(text[:2]), tzinfo=UTC)
    except ValueError:
        return None
