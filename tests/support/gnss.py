"""Builds sentences and frames, with checksums that owe nothing to the product's."""

from functools import reduce
from operator import xor


def nmea(*texts):
    return b"".join(b"$%s*%02X\r\n" % (text, reduce(xor, text)) for text in map(str.encode, texts))


def rtcm(message_type, content=b"\0" * 8):
    return framed_rtcm((message_type << 4).to_bytes(2) + content)


def framed_rtcm(body):
    framed, crc = b"\xd3" + len(body).to_bytes(2) + body, 0
    for byte in framed:
        crc ^= byte << 16
        for _ in range(8):
            crc = crc << 1 ^ (0x1864CFB if crc & 0x800000 else 0)
    return framed + crc.to_bytes(3)


def ublox(content, class_and_id=b"\x01\x07"):
    body, first, second = class_and_id + len(content).to_bytes(2, "little") + content, 0, 0
    for byte in body:
        first = (first + byte) % 256
        second = (second + first) % 256
    return b"\xb5\x62" + body + bytes([first, second])


def gga(time, latitude="4807.038", quality=1):
    return f"GNGGA,{time},{latitude},N,01131.000,E,{quality},08,0.9,545.4,M,46.9,M,,"


def rmc(time, date, latitude="4807.038", mode="A"):
    return f"GNRMC,{time},A,{latitude},N,01131.000,E,22.4,84.4,{date},,,{mode}"
