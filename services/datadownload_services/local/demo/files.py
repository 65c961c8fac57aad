"""The files that a site uploads: alarm snapshots, log archives and fault recordings."""

import gzip
import io
import math
import tarfile
from dataclasses import dataclass
from datetime import date, timedelta

from datadownload_services.local.demo.fleet import Device, SiteDay
from datadownload_services.local.demo.messages import Alarm, Row, alarms
from datadownload_services.local.demo.power import readings

EMS_LOG_TYPES = frozenset(
    {"EmsRunLog", "EmsBattLog", "EmsMonitorLog", "Ems4gLog", "EmsAwsLog", "EmsMainLog"}
)

_RECORDINGS = ("voltage.csv", "current.csv")


@dataclass(frozen=True)
class File:
    name: str
    content: bytes


def alarm_snapshot(day: SiteDay) -> File | None:
    """The readings around each alarm, so a quiet day has none."""
    rows = [
        f"{alarm.code},{day.local_text(at.moment)},{at.solar},{at.load},{at.battery},{at.grid}\n"
        for alarm in alarms(day)
        for at in readings(day)
        if abs(at.moment - alarm.start) <= timedelta(minutes=15)
    ]
    if not rows:
        return None
    text = "".join(["alarm,time,solar_kw,load_kw,battery_kw,grid_kw\n", *rows])
    return File(f"snapshot-{day.day}.csv", text.encode())


def ems_log(day: SiteDay, log_type: str) -> File | None:
    points = list(readings(day))
    if not points:
        return None
    members = {
        f"log/{log_type}.log": [
            f"{day.local_text(at.moment)} INFO {at.status.name.lower()} "
            f"battery={at.battery}kW soc={at.charge_percent}%\n"
            for at in points
        ],
        "log/alarms.log": [
            f"{day.local_text(alarm.start)} WARN {alarm.code} {alarm.name}\n"
            for alarm in alarms(day)
        ],
    }
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, lines in members.items():
            content = "".join(lines).encode()
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(content), int(points[-1].moment.timestamp())
            tar.addfile(member, io.BytesIO(content))
    return File(f"{log_type}-{day.day}.tar.gz", gzip.compress(archive.getvalue(), mtime=0))


def fault_rows(day: SiteDay, device: Device) -> list[Row]:
    return [
        {"faultId": fault.id, "subRecordId": number, "fileName": name}
        for fault in _faults(day, device)
        for number, name in enumerate(_RECORDINGS)
    ]


def day_of_fault(fault_id: int) -> date:
    return date.fromordinal(fault_id // 1000)


def fault_recording(day: SiteDay, device: Device, fault_id: int, number: int) -> File | None:
    """Ten cycles of the mains, with a swell in the middle."""
    known = any(fault.id == fault_id for fault in _faults(day, device))
    if not known or number >= len(_RECORDINGS):
        return None
    dice, peak = day.dice(f"{fault_id} {number}"), (325, 21)[number]
    rows = ["ms,value\n"]
    for sample in range(1000):
        swell = 1.15 if 400 <= sample < 600 else 1
        value = peak * (swell * math.sin(2 * math.pi * sample / 100) + dice.gauss(0, 0.004))
        rows.append(f"{sample / 5},{value:.2f}\n")
    return File(_RECORDINGS[number], "".join(rows).encode())


def _faults(day: SiteDay, device: Device) -> list[Alarm]:
    """Each alarm is recorded by one of the site's devices."""
    devices = day.site.devices
    return [alarm for alarm in alarms(day) if devices[alarm.id % len(devices)] == device]
