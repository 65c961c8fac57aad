"""Messages of 1 kB that mix NMEA and RTCM, as a base station with two constellations sends them."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from datadownload_services.local.demo.terminals.fleet import BASE
from datadownload_services.local.demo.terminals.sky import GALILEO, GPS
from datadownload_services.telemetry.gnss.splitter import crc24q

SIZE = 1000

_STATION = replace(BASE, constellations=(GPS, GALILEO))
_START = datetime(2026, 1, 1, tzinfo=UTC)
_FRAMING = 6
# A maker's own type, whose content no parser reads.
_FILLER_TYPE = (4072 << 4).to_bytes(2)


def mixed_messages(count: int) -> list[bytes]:
    """Successive epochs, 10 s apart. Each takes most of a millisecond to make, so reuse them.

    Each has RMC, GGA, GST, two GSA, about four GSV, and four RTCM frames.
    """
    dice = random.Random(0)
    epochs = (_STATION.payload(_START + timedelta(seconds=10 * n)) for n in range(count))
    return [payload + _filler(SIZE - len(payload), dice) for payload in epochs]


def _filler(size: int, dice: random.Random) -> bytes:
    content = _FILLER_TYPE + dice.randbytes(size - _FRAMING - len(_FILLER_TYPE))
    framed = b"\xd3" + len(content).to_bytes(2) + content
    return framed + crc24q(framed).to_bytes(3)
