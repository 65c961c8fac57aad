"""What a base station knows at one moment, as RTCM 3 frames."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from datadownload_services.local.demo.terminals.nmea import Epoch
from datadownload_services.local.demo.terminals.sky import BEIDOU, GLONASS, Constellation, Place

# A value, and its width in bits.
_Field = tuple[int, int]

_STATION = 1
_CRC24Q = 0x1864CFB
_METRES_A_MILLISECOND = 299_792.458
_GPS_WEEK_ZERO = datetime(1980, 1, 6, tzinfo=UTC)
# How far each system's clock is ahead of UTC.
_GPS_LEAD = timedelta(seconds=18)
_LEADS = {GLONASS: timedelta(hours=3), BEIDOU: timedelta(seconds=4)}
_DAY_MS = 86_400_000


def frames(epoch: Epoch) -> bytes:
    """The station's position, and its observations of each constellation."""
    last = list(epoch.sky)[-1]
    observed = (_observations(epoch, system, more=system != last) for system in epoch.sky)
    return b"".join(map(_frame, (_station(epoch.place), *observed)))


def _station(place: Place) -> list[_Field]:
    x, y, z = ((round(metres * 10_000), 38) for metres in place.earth_centred())
    return [(1005, 12), (_STATION, 12), (0, 6), (0b1110, 4), x, (0, 2), y, (0, 2), z]


def _observations(epoch: Epoch, constellation: Constellation, *, more: bool) -> list[_Field]:
    """MSM4, with one signal of each satellite."""
    tracked = epoch.used(constellation)
    # The time of flight, in 2^-29 ms: 8 bits of whole ms, 10 of a rough rest and 19 of a fine one.
    flights = [round(seen.distance / _METRES_A_MILLISECOND * 2**29) for seen in tracked]
    rough = [(flight + 2**18) >> 19 for flight in flights]
    fine = [flight - (part << 19) for flight, part in zip(flights, rough, strict=True)]
    return [
        (constellation.message_type, 12),
        (_STATION, 12),
        (_time_of_week(epoch.time, constellation), 30),
        (more, 1),
        (0, 18),
        (sum(1 << 63 - seen.number for seen in tracked), 64),
        (1 << 30, 32),
        (-1, len(tracked)),
        *((part >> 10, 8) for part in rough),
        *((part, 10) for part in rough),
        *((part >> 5, 15) for part in fine),
        *((part, 22) for part in fine),
        # Locked for long, and with no ambiguity of half a cycle.
        (-1, 4 * len(tracked)),
        (0, len(tracked)),
        *((seen.cn0 or 0, 6) for seen in tracked),
    ]


def _time_of_week(time: datetime, constellation: Constellation) -> int:
    elapsed = time + _LEADS.get(constellation, _GPS_LEAD) - _GPS_WEEK_ZERO
    day, rest = divmod(elapsed // timedelta(milliseconds=1) % (7 * _DAY_MS), _DAY_MS)
    return day << 27 | rest if constellation == GLONASS else day * _DAY_MS + rest


def _frame(fields: Sequence[_Field]) -> bytes:
    bits = length = 0
    for value, width in fields:
        bits = bits << width | value & (1 << width) - 1
        length += width
    size = -(-length // 8)
    framed = b"\xd3" + size.to_bytes(2) + (bits << 8 * size - length).to_bytes(size)
    crc = 0
    for byte in framed:
        crc ^= byte << 16
        for _ in range(8):
            crc = crc << 1 ^ (_CRC24Q if crc & 0x800000 else 0)
    return framed + crc.to_bytes(3)
