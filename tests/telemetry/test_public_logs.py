"""Real receivers' logs, from the broker to a download."""

from collections import Counter

import pytest

from datadownload import v1
from tests.support.broker import new_device
from tests.support.public_data import public_file
from tests.support.waiting import collect, eventually


def whole_frames(data):
    """By the lengths that frames declare. What is no frame stays with the one before."""
    position = 0
    while position < len(data):
        start, head = position, data[position : position + 6]
        if head[:2] == b"\xb5\x62":
            position += 8 + int.from_bytes(head[4:], "little")
        elif head[0] == 0xD3:
            position += 6 + int.from_bytes(head[1:3])
        else:
            position = data.find(b"\n", position) + 1 or len(data)
        yield data[start:position]


@pytest.mark.parametrize(
    ("name", "sentences", "frames"),
    [
        ("pygpsdata-rtcm3.log", {"gga": 157, "rmc": 157, "gsa": 785, "gsv": 3247}, 1106),
        ("pygpsdata-MIXED-RTCM3BADCRC.log", {"rmc": 1}, 6),
    ],
)
async def test_a_log_comes_back_byte_for_byte_with_its_events(
    telemetry, tmp_path, name, sentences, frames
):
    data, device = public_file(name).read_bytes(), new_device()
    pieces = list(whole_frames(data))
    messages = [b"".join(pieces[start : start + 7]) for start in range(0, len(pieces), 7)]

    await telemetry.publish(device, *messages)
    await telemetry.stored(device, len(messages))
    await telemetry.admin.devices.save_raw(device, output=tmp_path / "raw.txt")

    async def is_parsed():
        stored = await collect(telemetry.admin.devices.messages(device))
        return {message.state for message in stored} == {v1.PARSE_STATE_SUCCEEDED}

    await eventually(is_parsed)
    events = await collect(telemetry.admin.devices.events(device))
    assert (tmp_path / "raw.txt").read_bytes() == data
    assert Counter(event.WhichOneof("body") for event in events if event.talker) == sentences
    assert sum(each.count for event in events for each in event.rtcm.types) == frames
