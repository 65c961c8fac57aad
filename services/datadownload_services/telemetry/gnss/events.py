"""The events of one payload."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from datadownload import v1
from datadownload_services.runtime.clock import timestamp
from datadownload_services.telemetry.gnss.dating import in_present_era, times_of
from datadownload_services.telemetry.gnss.sentences import Body, Sentence, read_sentence
from datadownload_services.telemetry.gnss.splitter import split

RTCM_SUMMARY = "rtcm_summary"
TYPES = ("nmea_gga", "nmea_rmc", "nmea_gsv", "nmea_gsa", "nmea_gst", RTCM_SUMMARY)

# These bound the memory that one payload takes. MQTT allows 256 MiB.
MAX_PAYLOAD = 4 * 1024 * 1024
MAX_SENTENCES = 50_000


class Event(NamedTuple):
    type: str
    time: datetime
    talker: str
    body: Body


class Parsed(NamedTuple):
    events: list[Event]
    # Says what was left unread, if the payload passes a limit.
    excess: str = ""


def parse(payload: bytes, arrival: datetime) -> Parsed:
    """An event for each sentence of a known type, in order, and then one for all RTCM frames."""
    sentences: list[Sentence] = []
    counts: Counter[int] = Counter()
    # For each type of frame, the place of the sentence before its last.
    last_after: dict[int, int] = {}
    excess = f"{MAX_PAYLOAD:,} bytes" if len(payload) > MAX_PAYLOAD else ""
    for piece in split(payload[:MAX_PAYLOAD]):
        if isinstance(piece, int):
            counts[piece] += 1
            last_after[piece] = max(len(sentences) - 1, 0)
        elif sentence := read_sentence(piece):
            if len(sentences) == MAX_SENTENCES:
                excess = f"{MAX_SENTENCES:,} sentences"
                break
            sentences.append(in_present_era(sentence, arrival))
    times = times_of(sentences, arrival)
    events = [
        Event(sentence.type, time, sentence.talker, sentence.body)
        for sentence, time in zip(sentences, times, strict=True)
    ]
    if counts:
        seen = {number: times[place] if times else arrival for number, place in last_after.items()}
        events.append(_summary(counts, seen))
    return Parsed(events, excess and f"too large: only the first {excess} were parsed")


def _summary(counts: Counter[int], seen: dict[int, datetime]) -> Event:
    texts = {time: time.isoformat() for time in set(seen.values())}
    types = [
        {"message_type": number, "count": count, "last_seen_time": texts[seen[number]]}
        for number, count in sorted(counts.items())
    ]
    return Event(RTCM_SUMMARY, max(texts), "", {"types": types})


def event_message(event: Event, device_id: str, message_id: int, position: int) -> v1.DeviceEvent:
    if event.type == RTCM_SUMMARY:
        body: Body = {"rtcm": v1.RtcmSummary(types=map(rtcm_count, event.body["types"]))}
    else:
        body = {event.type.removeprefix("nmea_"): event.body}
    return v1.DeviceEvent(
        device_id=device_id,
        message_id=message_id,
        position=position,
        type=event.type,
        time=timestamp(event.time),
        talker=event.talker,
        **body,
    )


def rtcm_count(entry: Body) -> v1.RtcmCount:
    return v1.RtcmCount(
        message_type=entry["message_type"],
        count=entry["count"],
        last_seen_time=timestamp(datetime.fromisoformat(entry["last_seen_time"])),
    )
