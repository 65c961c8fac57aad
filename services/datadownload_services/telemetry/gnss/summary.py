"""A device's state as users see it."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from statistics import fmean

from datadownload import v1
from datadownload_services.runtime.clock import timestamp
from datadownload_services.telemetry.gnss.events import rtcm_count
from datadownload_services.telemetry.gnss.sentences import Body
from datadownload_services.telemetry.gnss.state import Part, Parts, State, rank

_BY_QUALITY = {
    0: v1.FIX_NONE,
    1: v1.FIX_SINGLE,
    2: v1.FIX_DIFFERENTIAL,
    3: v1.FIX_SINGLE,
    4: v1.FIX_RTK_FIXED,
    5: v1.FIX_RTK_FLOAT,
    6: v1.FIX_ESTIMATED,
    7: v1.FIX_ESTIMATED,
    8: v1.FIX_ESTIMATED,
    # NovAtel's and Trimble's code for SBAS.
    9: v1.FIX_DIFFERENTIAL,
}
_BY_MODE = {
    "N": v1.FIX_NONE,
    "D": v1.FIX_DIFFERENTIAL,
    "F": v1.FIX_RTK_FLOAT,
    "R": v1.FIX_RTK_FIXED,
    "E": v1.FIX_ESTIMATED,
    "M": v1.FIX_ESTIMATED,
    "S": v1.FIX_ESTIMATED,
}
_CONSTELLATIONS = {
    "GP": "GPS",
    "GL": "GLONASS",
    "GA": "Galileo",
    "GB": "BeiDou",
    "BD": "BeiDou",
    "GQ": "QZSS",
    "QZ": "QZSS",
    "GI": "NavIC",
}


def summarise(state: State, *, with_satellites: bool = True) -> v1.DeviceState:
    newest = max(part[0] for part in state.latest.values())
    summary = v1.DeviceState(event_time=timestamp(datetime.fromtimestamp(newest, UTC)))
    gga, rmc = state.latest.get("nmea_gga"), state.latest.get("nmea_rmc")
    summary.fix, located = _fix(gga, rmc)
    # Without a fix, receivers repeat the last position that they had.
    if summary.fix != v1.FIX_NONE and "latitude" in located:
        summary.latitude, summary.longitude = located["latitude"], located["longitude"]
        if gga and gga[3].get("quality") != 0 and "altitude" in gga[3]:
            summary.altitude = gga[3]["altitude"]
    if gga and "satellites_used" in gga[3]:
        summary.satellites_used = gga[3]["satellites_used"]
    if state.sky:
        summary.signal.CopyFrom(_signal(state.sky, with_satellites))
    for number in sorted(state.rtcm, key=int):
        summary.rtcm.types.append(rtcm_count(state.rtcm[number][3]))
    return summary


def _fix(gga: Part | None, rmc: Part | None) -> tuple["v1.Fix.ValueType", Body]:
    """With the sentence that it is from. Within one epoch GGA counts, since it says more."""
    if gga and not (rmc and rmc[0] > gga[0]):
        return _BY_QUALITY.get(gga[3].get("quality", -1), v1.FIX_UNSPECIFIED), gga[3]
    if rmc:
        fix = _BY_MODE.get(rmc[3].get("mode", ""), v1.FIX_SINGLE)
        # The standard has an estimated position marked as not valid.
        return fix if rmc[3]["valid"] or fix == v1.FIX_ESTIMATED else v1.FIX_NONE, rmc[3]
    return v1.FIX_UNSPECIFIED, {}


def _signal(sky: Parts, with_satellites: bool) -> v1.SignalSummary:
    groups: defaultdict[str, list[Part]] = defaultdict(list)
    for key, part in sky.items():
        groups[key.rpartition(" ")[0]].append(part)
    strongest: dict[tuple[str, int], Body] = {}
    for group, parts in sorted(groups.items()):
        constellation = _CONSTELLATIONS.get(group[:2], group[:2])
        for satellite in _in_view(parts):
            name = constellation, satellite["id"]
            held = strongest.get(name, {})
            # A weaker signal may know the direction where a stronger one does not.
            is_stronger = satellite.get("cn0", 0) > held.get("cn0", 0)
            strongest[name] = held | satellite if is_stronger else satellite | held
    # Some receivers write 0 for a satellite that they do not track.
    tracked = [cn0 for satellite in strongest.values() if (cn0 := satellite.get("cn0", 0)) > 0]
    signal = v1.SignalSummary(
        tracked_count=len(tracked), mean_cn0=round(fmean(tracked), 2) if tracked else None
    )
    if with_satellites:
        for (constellation, _), satellite in sorted(strongest.items()):
            added = signal.satellites.add(constellation=constellation, **satellite)
            if added.cn0 <= 0:
                added.ClearField("cn0")
    return signal


def _in_view(group: list[Part]) -> Iterator[Body]:
    """Each satellite of one talker and signal once, as last reported."""
    seen: set[int] = set()
    length = float("inf")
    for *_, body in sorted(group, key=rank, reverse=True):
        # A group that has become shorter leaves its old last sentences behind.
        if body.get("sentence_number", 0) > length:
            continue
        length = min(length, body.get("sentence_count", length))
        for satellite in body["satellites"]:
            if satellite["id"] not in seen:
                seen.add(satellite["id"])
                yield satellite
