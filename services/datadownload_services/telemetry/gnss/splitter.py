"""Finds the NMEA sentences and RTCM 3 frames in any bytes.

Each candidate costs a bounded amount of work, and one that fails its check is passed by a single
byte. So the time is linear, and a bad fragment hides nothing that follows it.
"""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import accumulate, repeat
from operator import and_

from anycrc.crc import CRC, Model

# Between `$` and `*`. The standard allows 76, which precise receivers exceed.
MAX_SENTENCE = 400

# A sentence is printable ASCII without `$` and `*`, so no candidate begins inside another's text.
_CANDIDATE = re.compile(
    rb"\$([ -#%%-)+-~]{5,%d}+)\*([0-9A-Fa-f]{2})|\xd3[\x00-\x03].|\xb5\x62...." % MAX_SENTENCE,
    re.DOTALL,
)
_DOLLAR, _RTCM_PREAMBLE = b"$\xd3"

crc24q: Callable[[bytes], int] = Model("CRC24-LTE-A").calc
# The remainder by x^8 + 1 is the XOR of all bytes.
nmea_checksum: Callable[[bytes], int] = CRC(
    width=8, poly=1, init=0, refin=False, refout=False, xorout=0
).calc


def split(payload: bytes) -> Iterator[str | int]:
    """In order: each sentence's text between `$` and `*`, and each RTCM frame's message type."""
    search, size, place, ublox = _CANDIDATE.search, len(payload), 0, _Ublox(payload)
    while found := search(payload, place):
        start = found.start()
        first, place = payload[start], start + 1
        if first == _DOLLAR:
            place = found.end()
            if nmea_checksum(found[1]) == int(found[2], 16):
                yield found[1].decode("ascii")
        elif first == _RTCM_PREAMBLE:
            length = payload[start + 1] << 8 | payload[start + 2]
            end = start + length + 6
            # Taken over a frame with its CRC, the CRC is zero.
            if end <= size and not crc24q(payload[start:end]):
                place = end
                # Casters send empty frames to keep a connection open.
                if length >= 2:
                    yield payload[start + 3] << 4 | payload[start + 4] >> 4
        else:
            end = start + (payload[start + 5] << 8 | payload[start + 4]) + 8
            if end <= size and ublox.is_frame(start, end):
                place = end


class _Ublox:
    """Checks u-blox frames, so that nothing inside one is taken for a sentence.

    A header may claim 64 kB. Running sums, made once, check any length in a few steps.
    """

    def __init__(self, payload: bytes) -> None:
        self._payload = payload

    def is_frame(self, start: int, end: int) -> bool:
        sums, sums_of_sums = self._sums
        before, last = start + 1, end - 3
        first = sums[last] - sums[before]
        second = sums_of_sums[last] - sums_of_sums[before] - (last - before) * sums[before]
        return first & 255 == self._payload[end - 2] and second & 255 == self._payload[end - 1]

    @cached_property
    def _sums(self) -> tuple[bytes, bytes]:
        sums = _running_sum(self._payload)
        return sums, _running_sum(sums)


def _running_sum(values: bytes) -> bytes:
    return bytes(map(and_, accumulate(values), repeat(255)))
