import random
from datetime import datetime, timedelta

import pytest

from datadownload import v1
from datadownload_services.telemetry.gnss.events import parse
from datadownload_services.telemetry.gnss.state import MAX_RTCM_TYPES, MAX_SKY_SENTENCES, State
from datadownload_services.telemetry.gnss.summary import summarise
from tests.support.gnss import gga, nmea, rmc, rtcm

NOON = datetime.fromisoformat("2026-06-15T12:00Z")


def merged(numbered):
    """Message N arrives N seconds after noon, and is committed on its own."""
    stored = State().dump()
    for number, payload in numbered:
        arrival, new, state = NOON + timedelta(seconds=number), State(), State.load(stored)
        new.add(parse(payload, arrival).events, number, arrival)
        state.merge(new)
        stored = state.dump()
    return State.load(stored)


def after(*payloads):
    return summarise(merged(enumerate(payloads)))


def sky(state):
    return [(seen.constellation, seen.id, seen.cn0) for seen in state.signal.satellites]


def test_an_older_event_replaces_no_part_that_a_newer_one_has_set():
    newer = nmea(gga("115959", "4830.0", quality=4)) + rtcm(1005)
    older = nmea(gga("115958"), "GPGSV,1,1,01,05,40,120,38") + rtcm(1005) * 2 + rtcm(1077)

    state = after(newer, older)

    assert state.event_time.ToJsonString() == "2026-06-15T11:59:59Z"
    assert (state.fix, state.latitude, state.satellites_used) == (v1.FIX_RTK_FIXED, 48.5, 8)
    assert sky(state) == [("GPS", 5, 38)]
    assert [(each.message_type, each.count) for each in state.rtcm.types] == [(1005, 1), (1077, 1)]


@pytest.mark.parametrize("seed", range(20))
def test_the_state_is_the_same_in_any_order_and_with_repeats(seed):
    dice = random.Random(seed)

    def payload():
        time, count = f"1159{dice.randrange(60):02}", dice.randint(1, 3)
        gsv = f"G{dice.choice('PA')}GSV,{count},{dice.randint(1, count)},9,{dice.randint(1, 5)}"
        texts = [
            gga(time, f"48{dice.randrange(60):02}.0", dice.randrange(6)),
            rmc(time, dice.choice(["150626", "150679"]), mode=dice.choice("ADR")),
            f"{gsv},40,120,{dice.randrange(50)},{dice.randrange(2)}",
        ]
        frames = b"".join(rtcm(dice.randrange(200), b"") for _ in range(5))
        return nmea(*dice.sample(texts, dice.randint(1, 3))) + frames

    numbered = [(number, payload()) for number in range(30)]

    assert merged(dice.sample(numbered * 2, 60)) == merged(numbered)


@pytest.mark.parametrize(
    "lost", ["GNGGA,120001,,,,,0,,,,,,,,", gga("120001", quality=0), "GNRMC,120001,V,,,,,,,150626"]
)
def test_losing_the_fix_leaves_no_position(lost):
    state = after(nmea(gga("120000")), nmea(lost))

    assert state.fix == v1.FIX_NONE
    assert not any(map(state.HasField, ("latitude", "longitude", "altitude")))


def test_gga_counts_within_its_epoch_and_a_later_rmc_moves_the_position():
    epoch = nmea(gga("120000", quality=5), rmc("120000", "150626", mode="D"))

    moved = after(epoch, nmea(rmc("120001", "150626", "4830.0", mode="R")))

    assert after(epoch).fix == v1.FIX_RTK_FLOAT
    assert (moved.fix, moved.latitude, moved.altitude) == (v1.FIX_RTK_FIXED, 48.5, 545.4)


def test_a_time_from_the_far_future_does_not_freeze_the_state():
    absurd = nmea(rmc("120000", "150679"), gga("120000"), "GPGSV,1,1,01,05,1,1,20") + rtcm(1005)
    sound = nmea(gga("120001", "4830.0"), "GPGSV,1,1,01,07,1,1,30") + rtcm(1005) * 2

    state = after(absurd, sound)

    assert state.event_time.ToJsonString() == "2026-06-15T12:00:01Z"
    assert (state.latitude, sky(state), state.rtcm.types[0].count) == (48.5, [("GPS", 7, 30)], 2)


def test_the_sky_joins_messages_signals_and_constellations():
    state = after(
        nmea("GPGSV,2,1,03,05,40,120,30,07,10,200,,1"),
        nmea("GPGSV,2,2,03,09,60,300,00,1", "GPGSV,1,1,01,05,,,44,6"),
        nmea("GAGSV,1,1,01,05,20,050,40,7", "XXGSV,1,1,01,01,,,"),
    )

    assert list(state.signal.satellites) == [
        v1.Satellite(constellation="GPS", id=5, elevation=40, azimuth=120, cn0=44),
        v1.Satellite(constellation="GPS", id=7, elevation=10, azimuth=200),
        v1.Satellite(constellation="GPS", id=9, elevation=60, azimuth=300),
        v1.Satellite(constellation="Galileo", id=5, elevation=20, azimuth=50, cn0=40),
        v1.Satellite(constellation="XX", id=1),
    ]
    assert (state.signal.tracked_count, state.signal.mean_cn0) == (2, 42)


def test_a_group_that_has_become_shorter_loses_its_last_sentence():
    longer = nmea("GPGSV,2,1,05,05,1,1,30", "GPGSV,2,2,05,07,1,1,30")

    assert sky(after(longer, nmea("GPGSV,1,1,01,05,1,1,20"))) == [("GPS", 5, 20)]
    assert sky(after(longer, nmea("GPGSV,1,1,00"))) == []


def test_a_group_that_is_no_longer_sent_drops_out():
    first, later = nmea("GLGSV,1,1,01,70,1,1,30"), nmea("GPGSV,1,1,01,05,1,1,20")

    assert len(sky(summarise(merged([(0, first), (30, later)])))) == 2
    assert sky(summarise(merged([(0, first), (31, later)]))) == [("GPS", 5, 20)]


def test_a_state_has_a_bounded_size():
    payload = b"".join(nmea(f"GPGSV,999,{n},99,{n},1,1,30") + rtcm(n, b"") for n in range(1, 300))

    state = after(payload)

    assert (len(sky(state)), len(state.rtcm.types)) == (MAX_SKY_SENTENCES, MAX_RTCM_TYPES)
