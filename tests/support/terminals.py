"""Messages from terminals, for a stack with telemetry.

await report(stack, device, gga(at(0), 48.1, 11.5))     returns once they are parsed
ROVER.payload(at(1))                                    all that a simulated terminal sends
"""

from datetime import UTC, datetime, timedelta

from datadownload import NotFound, v1
from datadownload_services.local.demo.terminals import fleet
from datadownload_services.local.demo.terminals.nmea import angle
from tests.support.gnss import nmea
from tests.support.waiting import collect, eventually

BASE, ROVER = fleet.BASE, fleet.TRACTOR
# Each can be a level of a topic.
ODD_IDS = ["..", "a:watch %2F?x=1&三 <b>\u202e"]

_START = datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=30)


def at(seconds):
    return _START + timedelta(seconds=seconds)


def gga(time, latitude=None, longitude=None):
    if latitude is None:
        return nmea(f"GNGGA,{time:%H%M%S},,,,,0,,,,,,,,")
    return nmea(f"GNGGA,{time:%H%M%S},{_position(latitude, longitude)},1,08,1.0,0.0,M,,,,")


def rmc(time, latitude, longitude):
    return nmea(f"GNRMC,{time:%H%M%S},A,{_position(latitude, longitude)},,,{time:%d%m%y},,,A")


async def report(stack, device, *payloads):
    async def parsed():
        messages = stack.admin.devices.messages(device, state=v1.PARSE_STATE_SUCCEEDED)
        try:
            return len(await collect(messages))
        except NotFound:
            return 0

    before = await parsed()
    await stack.publish(device, *payloads)
    await eventually(parsed, equals=before + len(payloads))


async def fail(stack, device, error):
    """No payload makes the parser fail, so this marks the first message as having done so."""
    await stack.postgres.execute(
        """
        UPDATE data_download_raw_message_parse SET state = 'failed', attempts = 5, error = $2
        WHERE message_id = (SELECT min(id) FROM data_download_raw_message WHERE device_id = $1)
        """,
        device,
        error,
    )


def _position(latitude, longitude):
    return ",".join((*angle(latitude, 2, "NS"), *angle(longitude, 3, "EW")))
