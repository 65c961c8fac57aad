"""A device's state and events as words."""

from google.protobuf.message import Message

from datadownload import v1
from datadownload.cli.text import joined
from datadownload.states import enum_word

# Eight decimals of a degree are about a millimetre.
_FORMS = {"latitude": ".8f", "longitude": ".8f", "altitude": ".3f", "mean_cn0": ".1f"}


def value(message: Message, field: str) -> str:
    """Empty for what the device has not reported, which is not the same as 0."""
    if not message.HasField(field):
        return ""
    return format(getattr(message, field), _FORMS.get(field, ""))


def signal_text(signal: v1.SignalSummary) -> str:
    mean = value(signal, "mean_cn0")
    return f"{signal.tracked_count} tracked, mean {mean} dB-Hz" if mean else ""


def rtcm_text(rtcm: v1.RtcmSummary) -> str:
    return " ".join(f"{kind.message_type}x{kind.count}" for kind in rtcm.types)


def state_text(state: v1.DeviceState) -> str:
    fix = enum_word(state, "fix")
    names = ("latitude", "longitude", "altitude", "satellites_used")
    known = (f"{name}={text}" for name in names if (text := value(state, name)))
    return joined(fix and f"fix={fix}", *known)


def event_text(event: v1.DeviceEvent) -> str:
    """The fields that the event has, as `name=value`."""
    kind = event.WhichOneof("body")
    if kind is None or kind == "rtcm":
        return rtcm_text(event.rtcm)
    body, words = getattr(event, kind), []
    for field in body.DESCRIPTOR.fields:
        content = getattr(body, field.name)
        if field.has_presence:
            text = value(body, field.name)
        elif field.message_type:
            text = ",".join(f"{seen.id}:{value(seen, 'cn0') or '-'}" for seen in content)
        elif field.is_repeated:
            text = ",".join(map(str, content))
        else:
            text = str(content).lower() if isinstance(content, bool) else content
        words.append(text and f"{field.name}={text}")
    return joined(*words)
