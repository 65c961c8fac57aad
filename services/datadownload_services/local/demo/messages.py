"""What a site's gateway reports over MQTT, and its alarms."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta

from datadownload_services.local.demo.fleet import SiteDay, clock_text
from datadownload_services.local.demo.power import STEP, Reading, readings

Row = dict[str, object]

_RUNTIME, _HEARTBEAT, _ALARM = "201", "203", "205"
_CAUSES = (
    ("0102", "Grid overvoltage", "volts", 254.0),
    ("0107", "Grid underfrequency", "hertz", 47.4),
    ("0311", "Battery too warm", "celsius", 52.0),
    ("0520", "Meter link lost", "seconds", 90.0),
)


@dataclass(frozen=True)
class Alarm:
    id: int
    code: str
    name: str
    quantity: str
    value: float
    start: datetime
    # None while it lasts.
    end: datetime | None


def alarms(day: SiteDay) -> list[Alarm]:
    found = []
    dice = day.dice("alarms")
    for slot, start in enumerate(day.moments(STEP)):
        if dice.random() < 0.006:
            code, name, quantity, threshold = dice.choice(_CAUSES)
            value = round(threshold * dice.uniform(1, 1.03), 1)
            end = start + timedelta(seconds=dice.randrange(20, 2400))
            number = day.day.toordinal() * 1000 + slot
            found.append(
                Alarm(number, code, name, quantity, value, start, end if end <= day.now else None)
            )
    return found


def alarm_rows(day: SiteDay) -> list[Row]:
    return [
        {
            **_envelope(day, _ALARM, alarm.start),
            "id": str(alarm.id),
            "logType": "alarm",
            "alarmCode": alarm.code,
            "name": alarm.name,
            "startTime": day.local_text(alarm.start),
            "endTime": alarm.end and day.local_text(alarm.end),
            "logData": json.dumps({alarm.quantity: alarm.value}),
        }
        for alarm in alarms(day)
    ]


def mqtt_rows(day: SiteDay, cmd_type: str) -> list[Row]:
    """The messages of one command. The gateways send no others than these three."""
    dice = day.dice(cmd_type)
    if cmd_type == _RUNTIME:
        return [
            _message(day, cmd_type, "runtimeData", reading.moment, _runtime_data(reading))
            for reading in readings(day)
        ]
    if cmd_type == _HEARTBEAT:
        return [
            _message(day, cmd_type, "heartbeat", moment, {"rssi": dice.randrange(-80, -55)})
            for moment in day.moments(timedelta(minutes=1))
        ]
    if cmd_type == _ALARM:
        return [
            _message(day, cmd_type, "alarm", alarm.start, {"code": alarm.code})
            for alarm in alarms(day)
        ]
    return []


def _runtime_data(reading: Reading) -> Row:
    return {
        "solarKw": reading.solar,
        "loadKw": reading.load,
        "batteryKw": reading.battery,
        "gridKw": reading.grid,
        "soc": reading.charge_percent,
        "mode": reading.status.name.lower(),
    }


def _message(day: SiteDay, cmd_type: str, name: str, moment: datetime, data: Row) -> Row:
    return {
        **_envelope(day, cmd_type, moment),
        "cmdName": name,
        "gatewayType": "1",
        "gatewayStatus": "1",
        "activeStatus": "1",
        "logData": json.dumps(data),
    }


def _envelope(day: SiteDay, cmd_type: str, moment: datetime) -> Row:
    return {
        "cmdType": cmd_type,
        "gatewayId": day.site.serial,
        "deviceTime": day.local_text(moment),
        "eventTime": clock_text(moment),
    }
