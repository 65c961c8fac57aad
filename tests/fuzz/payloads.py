"""Seeded payloads for the GNSS parser, and what must be true of each."""

import random
from datetime import UTC, datetime
from typing import NamedTuple

import orjson

from datadownload_services.telemetry.gnss.events import event_message, parse
from datadownload_services.telemetry.gnss.splitter import split
from datadownload_services.telemetry.gnss.state import State
from datadownload_services.telemetry.gnss.summary import summarise
from tests.support.gnss import framed_rtcm, gga, nmea, rmc, rtcm, ublox

# Each, repeated, makes as many false starts as it can.
HOSTILE = (
    b"\xd3\x03\xff",
    b"\xd3\x03",
    b"\xd3",
    b"$",
    b"$GN",
    b"$GNGGA,*00",
    b"$" + b"A" * 399,
    b"\xb5\x62",
    b"\xb5\x62\x01\x07\xff\x0f",
    b"$GNGGA,\xd3\x03\xff\xb5\x62",
)

_ARRIVAL = datetime(2026, 1, 1, tzinfo=UTC)
_SENTENCES = (
    gga("235959.50"),
    rmc("000001", "010126"),
    "GPGSV,2,1,05,05,34,267,45,07,31,067,,28,,,43,09,13,135,39,1",
    "GNGSA,A,3,78,79,69,,,,,,,,,,1.5,0.9,1.2,2",
    "GNGST,000001,1.5,1.1,0.9,0.0,1.1,0.9,1.8",
    "GNVTG,,T,,M,0.000,N,0.000,K,D",
)
_ODD_FIELDS = (
    *("", " ", "-", ".", "nan", "inf", "-1e400", "1e9", "999999999.9", "9" * 40, "-1", "0", "1_0"),
    *("235960", "246060", "311279", "290223", "9000.1", "18000.0", "S", "W", "F", "\\u0000", '"'),
)


class Outcome(NamedTuple):
    size: int
    # The splitter found the frames that were put in, and nothing else.
    is_exact: bool


def check(seed):
    dice = random.Random(seed)
    expected, pieces = [], []
    for _ in range(dice.randrange(12)):
        value, framed = _valid(dice)
        expected.append(value)
        pieces += [_noise(dice), framed]
    payload = b"".join([*pieces, _noise(dice)])
    found = list(split(payload))
    # Noise may pass a checksum by chance, and then both must agree on that.
    assert found == expected or found == _slowly_split(payload), f"seed {seed}"
    _use(payload)

    damaged = bytearray(payload)
    for _ in range(dice.randrange(8)):
        start = dice.randrange(len(damaged) + 1)
        damaged[start : start + dice.randrange(9)] = dice.randbytes(dice.randrange(3))
    assert list(split(bytes(damaged))) == _slowly_split(damaged), f"seed {seed}"
    _use(bytes(damaged))
    return Outcome(len(payload) + len(damaged), found == expected)


def _valid(dice):
    if dice.random() < 0.4:
        number = dice.randrange(4096)
        size = dice.choice([0, 20, 200, 1021])
        content = dice.choice([b"", nmea(gga("120000")), rtcm(1005)]) + dice.randbytes(size)
        return number, rtcm(number, content[:1021])
    name, *fields = dice.choice(_SENTENCES).split(",")
    for _ in range(dice.randrange(4)):
        start = dice.randrange(len(fields) + 1)
        fields[start : start + dice.choice([0, 1, 1, 1, 20])] = [dice.choice(_ODD_FIELDS)]
    text = ",".join([name, *fields])
    return text, nmea(text)[: dice.choice([None, -1, -2])]


def _noise(dice):
    match dice.randrange(6):
        case 0:
            return dice.randbytes(dice.randrange(200))
        case 1:
            return dice.choice(HOSTILE) * dice.randrange(4)
        case 2:
            return nmea(dice.choice(_SENTENCES))[: -dice.randrange(5, 30)]
        case 3:
            return rtcm(1077, dice.randbytes(60))[: -dice.randrange(4, 66)]
        case 4:
            return ublox(dice.choice([dice.randbytes(40), nmea(gga("120000"))]))
    return b""


def _use(payload):
    """Everything that the product does with a payload, short of storing it."""
    events = parse(payload, _ARRIVAL).events
    for position, event in enumerate(events):
        # JSON would turn NaN into null.
        assert orjson.loads(orjson.dumps(event.body)) == event.body
        event_message(event, "device", 1, position).SerializeToString()
    if events:
        state = State()
        state.add(events, 1, _ARRIVAL)
        summarise(State.load(state.dump())).SerializeToString()


def _slowly_split(payload):
    """The reference: at each byte, build the frame that would have to be there."""
    found, place = [], 0
    while place < len(payload):
        value, framed = _frame_at(payload, place)
        if framed and payload.startswith(framed, place):
            found += [] if value is None else [value]
            place += len(framed)
        else:
            place += 1
    return found


def _frame_at(payload, place):
    head = payload[place : place + 6]
    if head[0] == ord("$"):
        text, star, rest = bytes(payload[place + 1 : place + 404]).partition(b"*")
        is_text = text.isascii() and text.decode().isprintable() and b"$" not in text
        if star and is_text and 5 <= len(text) <= 400:
            framed = nmea(text.decode())[:-2]
            return text.decode(), framed[:-2] + rest[:2] if rest[:2].upper() == framed[-2:] else b""
    elif head[0] == 0xD3 and len(head) == 6 and head[1] < 4:
        length = int.from_bytes(head[1:3])
        if place + length + 6 <= len(payload):
            number = int.from_bytes(head[3:5]) >> 4 if length >= 2 else None
            return number, framed_rtcm(bytes(payload[place + 3 : place + 3 + length]))
    elif head[:2] == b"\xb5\x62" and len(head) == 6:
        length = int.from_bytes(head[4:], "little")
        if place + length + 8 <= len(payload):
            return None, ublox(bytes(payload[place + 6 : place + 6 + length]), bytes(head[2:4]))
    return None, b""
