"""Messages of the past, put straight into the database."""

import random
from datetime import UTC, datetime, timedelta

from datadownload_services.telemetry import wiring
from datadownload_services.telemetry.store import messages

START = datetime(2025, 3, 10, tzinfo=UTC)


def at(**delta):
    return START + timedelta(**delta)


class History:
    def __init__(self, stack, device):
        self.stack, self.device, self.sent = stack, device, []
        self._random = random.Random(device)
        self._http = stack.http(stack.admin_token)

    async def add(self, times, size=300, parsed=True):
        new = [(time, self._random.randbytes(self._random.randrange(size))) for time in times]
        batch = [messages.Message(self.device, "t", 1, False, *each) for each in new]
        async with self.stack.postgres.acquire() as connection, connection.transaction():
            await messages.store(connection, batch, simulated=False)
            if parsed:
                await connection.execute(
                    "UPDATE data_download_raw_message_parse SET state = 'succeeded', due_at = NULL "
                    "FROM data_download_raw_message "
                    "WHERE message_id = id AND received_at = ANY($1)",
                    list(times),
                )
        self.sent += new
        return self

    def between(self, start=None, end=None):
        return b"".join(
            data
            for time, data in self.sent
            if (start or time) <= time and not (end and time >= end)
        )

    async def get(self, start=None, end=None, **headers):
        bounds = {"start": start, "end": end}
        params = {name: time.isoformat() for name, time in bounds.items() if time}
        path = f"/api/dataDownload/devices/{quoted(self.device)}/raw"
        return await self._http.get(path, params=params, headers=headers)

    async def raw(self, start=None, end=None):
        reply = await self.get(start, end)
        assert reply.status_code == 200, reply.text
        return reply.content

    async def in_database(self):
        query = "SELECT count(*) FROM data_download_raw_message WHERE device_id = $1"
        return await self.stack.postgres.fetchval(query, self.device)


async def add_gap(stack, start, end):
    await stack.postgres.execute(
        "INSERT INTO data_download_ingest_gap (start_at, end_at, cause, session_lost) "
        "VALUES ($1, $2, 'stopped', false)",
        start,
        end,
    )


def quoted(text):
    return "".join(f"%{byte:02X}" for byte in text.encode())


def every(minutes, days, first_day=0):
    return [at(days=first_day, minutes=m) for m in range(0, days * 1440, minutes)]


async def archive(stack, days_old=3):
    """Run the job as if the days before START + `days_old` had passed the limit."""
    stack.clock.set(at(days=90 + days_old, hours=12).isoformat())
    return await (await wiring.archiving(stack.process)).run()
