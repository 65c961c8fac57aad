"""Publishes while the ingestor, a parser, PostgreSQL and the broker each go down, and then checks.

python -m tests.telemetry.restarts [MESSAGES]
"""

import asyncio
import json
import os
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import asyncpg

from datadownload_services.local.stores import STORES, running_stores
from datadownload_services.local.supervisor import Program, supervising
from datadownload_services.runtime.outages import is_outage
from tests.local.harness import SERVER, clean_environment
from tests.support.broker import running_broker
from tests.support.gnss import gga, nmea, rmc, rtcm
from tests.support.waiting import eventually

DEVICES = 50
EVENTS_EACH = 3
PATIENCE = 600
_WAVE = 250
# All but the parser's.
_FAULTS_WITH_A_GAP = 3
_HAS_GAPS = "SELECT count(*) >= {} FROM data_download_ingest_gap"
_FRAME = rtcm(1077, bytes(800))


@dataclass
class Outcome:
    accepted: int = 0
    # With the number of messages that the broker had accepted by then.
    faults: list[tuple[str, int]] = field(default_factory=list)
    missing: int = 0
    out_of_order: int = 0
    wrong_events: int = 0
    # Copies after the first. The publisher sends some again itself, and those cannot be told apart.
    stored_twice: int = 0
    should_be_dropped: int = 0
    redeliveries_dropped: int = 0
    redeliveries_stored: int = 0
    # Each one's cause and seconds.
    gaps: list[tuple[str, float]] = field(default_factory=list)
    sent: Counter = field(default_factory=Counter, repr=False)

    @property
    def is_right(self):
        wrong = self.missing or self.out_of_order or self.wrong_events or self.should_be_dropped
        return not wrong and len(self.gaps) >= _FAULTS_WITH_A_GAP


def payload(number):
    clock = time.strftime("%H%M%S", time.gmtime(number // DEVICES))
    return b"%09d" % number + nmea(rmc(clock, "100325"), gga(clock)) + _FRAME


def publish(broker, total, outcome):
    """In waves, so that what a broken connection left unacknowledged is sent again in order."""
    while outcome.accepted < total:
        with suppress(OSError, RuntimeError), broker.client(reconnect_on_failure=False) as client:
            while outcome.accepted < total:
                wave = range(outcome.accepted, min(outcome.accepted + _WAVE, total))
                outcome.sent.update(wave)
                sent = [client.publish(f"terminal/D{n % DEVICES}/raw", payload(n), 1) for n in wave]
                for each in sent:
                    each.wait_for_publish(2)
                    if not each.is_published():
                        raise ConnectionError
                    outcome.accepted += 1
        time.sleep(0.1)


async def run(folder, total):
    outcome = Outcome()
    async with _running(folder) as (broker, children, url):
        publishing = asyncio.create_task(asyncio.to_thread(publish, broker, total, outcome))
        faults = {
            "ingestor": signal.SIGKILL,
            "parser-1": signal.SIGKILL,
            "postgres": signal.SIGINT,
            "mosquitto": signal.SIGTERM,
        }
        gaps = 0
        for place, (name, number) in enumerate(faults.items(), 1):
            # Each comes while messages are flowing through all of them.
            before = await _ask(url, "SELECT count(*) FROM data_download_device_event_set")
            await eventually(lambda: outcome.accepted >= total * place // 6, PATIENCE)  # noqa: B023
            flowing = f"SELECT count(*) > {before} FROM data_download_device_event_set"
            await eventually(lambda: _ask(url, flowing), PATIENCE)  # noqa: B023
            # The ingestor has subscribed again, and has recorded the gap of the fault before.
            await eventually(lambda: _ask(url, _HAS_GAPS.format(gaps)), PATIENCE)  # noqa: B023
            outcome.faults.append((name, outcome.accepted))
            gaps += name != "parser-1"
            os.kill(pid := children[name].pid, number)
            await eventually(lambda: children[name].pid != pid, PATIENCE)  # noqa: B023
        await publishing
        await eventually(lambda: broker.child.program.ready(broker.child))
        await broker.publish("terminal/LAST/raw", [b"-1"])
        last = "SELECT count(*) FROM data_download_device WHERE id = 'LAST'"
        await eventually(lambda: _ask(url, last), PATIENCE)
        due = "SELECT count(*) FROM data_download_raw_message_parse WHERE due_at IS NOT NULL"
        await eventually(lambda: _ask(url, due), PATIENCE, equals=0)
        await _check(url, total, outcome)
        lines = children["ingestor"].log.path.read_text().splitlines()
        dropped = (json.loads(line) for line in lines if "redeliveries dropped" in line)
        outcome.redeliveries_dropped = sum(each["count"] for each in dropped)
    return outcome


@asynccontextmanager
async def _running(folder):
    async with (
        running_broker(folder / "broker") as broker,
        running_stores(folder / "stores", STORES[:1]) as stores,
        supervising(folder) as supervisor,
    ):
        mqtt = {f"DATADOWNLOAD_MQTT__{key.upper()}": v for key, v in broker.settings.items()}
        settings = clean_environment(**stores.settings, **mqtt, DATADOWNLOAD_WORK__LEASE_TTL="5")
        roles = {"ingestor": "ingestor", "parser-1": "parse-worker", "parser-2": "parse-worker"}

        async def has_started(child):
            return any('"ready"' in line for line in child.log.recent_lines())

        children = await supervisor.start(
            *(Program(n, [*SERVER, "serve", r], settings, has_started) for n, r in roles.items())
        )
        children |= {**stores.children, "mosquitto": broker.child}
        yield broker, children, stores.settings["DATADOWNLOAD_POSTGRES_URL"]


async def _ask(url, query):
    """0 while PostgreSQL is away."""
    try:
        connection = await asyncpg.connect(url)
        try:
            return await connection.fetchval(query)
        finally:
            connection.terminate()
    except Exception as error:
        if not is_outage(error):
            raise
        return 0


async def _check(url, total, outcome):
    connection = await asyncpg.connect(url)
    rows = await connection.fetch(
        """
        SELECT device_id, payload, packet_id, redelivered, (
            SELECT count(*) FROM data_download_device_event WHERE message_id = id
        ) AS events
        FROM data_download_raw_message WHERE device_id <> 'LAST' ORDER BY id
        """
    )
    gaps = await connection.fetch(
        "SELECT cause, end_at - start_at FROM data_download_ingest_gap ORDER BY id"
    )
    await connection.close()
    outcome.gaps = [(cause, round(length.total_seconds(), 1)) for cause, length in gaps]
    first_copies, packet_ids = defaultdict(dict), defaultdict(list)
    for row in rows:
        number = int(row["payload"][:9])
        assert (row["device_id"], row["payload"]) == (f"D{number % DEVICES}", payload(number))
        first_copies[row["device_id"]].setdefault(number)
        earlier = packet_ids[number]
        # The count does not rely on what the ingestor itself has recorded.
        is_extra = len(earlier) >= outcome.sent[number]
        outcome.should_be_dropped += is_extra or row["packet_id"] in earlier
        outcome.redeliveries_stored += row["redelivered"]
        earlier.append(row["packet_id"])
    distinct = sum(map(len, first_copies.values()))
    outcome.missing, outcome.stored_twice = total - distinct, len(rows) - distinct
    outcome.out_of_order = sum(list(each) != sorted(each) for each in first_copies.values())
    outcome.wrong_events = sum(row["events"] != EVENTS_EACH for row in rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="datadownload-restarts-") as scratch:
        result = asyncio.run(run(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 100_000))
    print(result)
    sys.exit(not result.is_right)
