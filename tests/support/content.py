"""What the test upstream serves for a unit, as plain values that a test can compare or replace.

    power-flow                 the reply's dict, with `deviceTimeArray`, `powerSunArray` and so on
    mqtt-log, event-alarm      a list of row dicts
    update-log                 an UpdateLog
    alarm-snapshot, ems-log    a File
    fault-record               a list of Recording

None stands for no data. Generated content depends only on the unit and the site's edition.
"""

import gzip
import io
import json
import random
import tarfile
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

METRICS = ("powerFhp", "powerGen", "powerLoad", "powerSun", "powerUti", "soc", "kwhTotal")


@dataclass(frozen=True)
class File:
    name: str
    data: bytes


@dataclass(frozen=True)
class Recording:
    fault_id: int
    sub_record_id: int
    name: str
    # None makes its download answer 204.
    data: bytes | None

    @property
    def ids(self):
        return str(self.fault_id), str(self.sub_record_id)


@dataclass(frozen=True)
class UpdateLog:
    # Each row holds its details too: an order under `versions`, an aHub update under `files`.
    orders: list = field(default_factory=list)
    ahub_updates: list = field(default_factory=list)


def tar_gz(members):
    """An archive of `{path: bytes}`."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path, data in members.items():
            header = tarfile.TarInfo(path)
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    return gzip.compress(packed.getvalue(), mtime=0)


def generate(site, kind, date, sub_type, device):
    dice = random.Random(repr((site.serial, site.edition, kind, date, sub_type, device)))
    match kind:
        case "power-flow":
            return _power_flow(site, date, dice)
        case "mqtt-log":
            return _messages(site, date, sub_type, dice)
        case "event-alarm":
            return _alarms(site, date, dice)
        case "update-log":
            return _update_log(site)
        case "alarm-snapshot":
            return File("readings.csv", f"date,hertz\n{date},{dice.uniform(49, 51)}\n".encode())
        case "ems-log":
            paths = ("./log/a.txt", "./log/b.log")
            logs = {path: f"{date} {dice.random()}\n".encode() * 50 for path in paths}
            return File(f"{sub_type}.tar.gz", tar_gz(logs))
        case "fault-record":
            fault = datetime.fromisoformat(date).toordinal()
            names = ("wave.dat", "wave.dat", "trip 09:30.dat")
            return [Recording(fault, n, name, dice.randbytes(2000)) for n, name in enumerate(names)]
    raise ValueError(f"{kind!r} is not a kind")


def _day(site, date):
    midnight = datetime.fromisoformat(date).replace(tzinfo=site.tzinfo)
    return midnight.astimezone(UTC), (midnight + timedelta(days=1)).astimezone(UTC)


def _shown(instant, zone):
    return f"{instant.astimezone(zone):%Y-%m-%d %H:%M:%S}"


def _power_flow(site, date, dice):
    instant, end = _day(site, date)
    times = []
    while instant < end:
        times.append(_shown(instant, site.tzinfo))
        instant += timedelta(minutes=site.minutes_per_point)
    arrays = {f"{name}Array": [dice.randint(-4000, 9000) / 1000 for _ in times] for name in METRICS}
    statuses = [dice.randint(0, 4) for _ in times]
    return {"index": len(times), "deviceTimeArray": times, **arrays, "runStatusArray": statuses}


def _spread(site, date, count):
    start, end = _day(site, date)
    return [start + (end - start) * n / count for n in range(count)]


def _messages(site, date, cmd_type, dice):
    return [
        {
            "cmdType": cmd_type,
            "cmdName": "report",
            "gatewayId": site.serial,
            "gatewayType": "1",
            "gatewayStatus": "0",
            "activeStatus": None,
            "deviceTime": _shown(instant, site.tzinfo),
            "eventTime": _shown(instant, UTC),
            "logData": json.dumps({"n": n, "watts": dice.randint(0, 10**6)}),
        }
        for n, instant in enumerate(_spread(site, date, site.mqtt_rows))
    ]


def _alarms(site, date, dice):
    """The last of the three is still open."""
    return [
        {
            "id": str(dice.randint(10**17, 10**18)),
            "cmdType": "310",
            "gatewayId": site.serial,
            "logType": "alarm",
            "alarmCode": f"00{n}7",
            "name": "Cell too warm",
            "deviceTime": _shown(instant, site.tzinfo),
            "eventTime": _shown(instant, UTC),
            "startTime": _shown(instant, site.tzinfo),
            "endTime": _shown(instant + timedelta(minutes=20), site.tzinfo) if n < 2 else None,
            "logData": json.dumps({"celsius": dice.randint(50, 70)}),
        }
        for n, instant in enumerate(_spread(site, date, 3))
    ]


def _update_log(site):
    def upgrade(number):
        return {
            "orderNo": f"ORDER-{number}",
            "status": "finished",
            "createdAt": f"2025-01-0{number}T10:00:00Z",
            "finishedAt": f"2025-01-0{number}T10:30:00Z",
        }

    new = f"3.{site.edition}"
    versions = [
        {"scope": scope, "deviceSn": serial, "name": "BMS", "fromVersion": "2.9", "toVersion": new}
        for scope, serial in (("gate", site.serial), ("device", f"{site.serial}-D0"))
    ]
    files = [{"fileOrder": 1, "fileName": "boot.img", "version": new, "status": "finished"}]
    return UpdateLog(
        [{**upgrade(number), "versions": versions} for number in (1, 2)],
        [{**upgrade(3), "ahubSn": f"{site.serial}-HUB", "files": files}],
    )
