"""What is kept of a device's events: the newest of each part.

Ranks are a total order, so the result is the same in whatever order, and however often, messages
are merged.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from heapq import nlargest
from typing import Self

import orjson

from datadownload_services.telemetry.gnss.dating import HALF_DAY
from datadownload_services.telemetry.gnss.events import RTCM_SUMMARY, Event
from datadownload_services.telemetry.gnss.sentences import Body

# The time in Unix seconds, the message's id and the position in it, and then what was reported.
Part = tuple[float, int, int, Body]
Parts = dict[str, Part]

# Seconds. A terminal reports at least every 10, so a GSV that has missed three turns has ended.
SKY_LIFETIME = 30
# Several times what a receiver sends, so that no device's state can grow without limit.
MAX_SKY_SENTENCES = 128
MAX_RTCM_TYPES = 64


@dataclass(slots=True)
class State:
    # By type of event. Only GGA and RMC keep their body.
    latest: Parts = field(default_factory=dict)
    # GSV sentences by talker, signal and number, since a group may span messages.
    sky: Parts = field(default_factory=dict)
    # By message type.
    rtcm: Parts = field(default_factory=dict)

    @classmethod
    def load(cls, text: bytes) -> Self:
        return cls(
            **{
                name: {key: tuple(part) for key, part in parts.items()}
                for name, parts in orjson.loads(text).items()
            }
        )

    def dump(self) -> bytes:
        return orjson.dumps(self)

    def add(self, events: Sequence[Event], message_id: int, arrival: datetime) -> None:
        """`events` are all of one message's."""

        def seconds_of(time: datetime) -> float:
            # Nothing would ever replace an event from the far future, so it counts as of arrival.
            return (arrival if time - arrival > HALF_DAY else time).timestamp()

        last, seconds = None, 0.0
        for position, (type_, time, talker, body) in enumerate(events):
            if time is not last:
                last, seconds = time, seconds_of(time)
            kept = body if type_ in ("nmea_gga", "nmea_rmc") else {}
            _keep(self.latest, type_, (seconds, message_id, position, kept))
            if type_ == "nmea_gsv":
                key = f"{talker} {body.get('signal_id')} {body.get('sentence_number')}"
                _keep(self.sky, key, (seconds, message_id, position, body))
            elif type_ == RTCM_SUMMARY:
                for entry in body["types"]:
                    seen = seconds_of(datetime.fromisoformat(entry["last_seen_time"]))
                    number = entry["message_type"]
                    # Types share a position, so their number breaks the tie.
                    _keep(self.rtcm, str(number), (seen, message_id, number, entry))
        self._trim()

    def merge(self, other: "State") -> None:
        pairs = (self.latest, other.latest), (self.sky, other.sky), (self.rtcm, other.rtcm)
        for ours, theirs in pairs:
            for key, part in theirs.items():
                _keep(ours, key, part)
        self._trim()

    def _trim(self) -> None:
        if newest := self.latest.get("nmea_gsv"):
            oldest = newest[0] - SKY_LIFETIME
            fresh = {key: part for key, part in self.sky.items() if part[0] >= oldest}
            self.sky = _newest(fresh, MAX_SKY_SENTENCES)
        self.rtcm = _newest(self.rtcm, MAX_RTCM_TYPES)


def rank(part: Part) -> tuple[float, int, int]:
    return part[:3]


def _keep(parts: Parts, key: str, part: Part) -> None:
    # An equal rank is a replay, whose reading replaces the old.
    if (held := parts.get(key)) is None or part[:3] >= held[:3]:
        parts[key] = part


def _newest(parts: Parts, count: int) -> Parts:
    if len(parts) <= count:
        return parts
    return dict(nlargest(count, parts.items(), key=lambda pair: rank(pair[1])))
