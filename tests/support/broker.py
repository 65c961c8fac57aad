"""A real Mosquitto, and stacks that subscribe to it, each under a topic of its own.

async with new_telemetry(telemetry={"archive_after_days": 1}) as stack:
    device = new_device()
    await stack.publish(device, b"one", b"two")    returns once the broker has accepted them
    await stack.stored(device, 2)                  waits until PostgreSQL has that many
    stack.archive_dir, stack.topic(device)
"""

import asyncio
import itertools
from contextlib import asynccontextmanager, contextmanager
from urllib.parse import urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from datadownload_services.local.stores import BROKER, running_stores
from tests.support.stack import merged
from tests.support.waiting import PATIENCE, eventually

_numbers = itertools.count(1)


def new_device():
    return f"TERM-{next(_numbers):05}"


class Broker:
    def __init__(self, variables, child=None):
        self.child = child
        self.settings = {
            name.removeprefix("DATADOWNLOAD_MQTT__").lower(): value
            for name, value in variables.items()
            if "_MQTT__" in name
        }

    @contextmanager
    def client(self, **options):
        """It connects, and connects again, on a thread of its own."""
        client, address = (
            Client(CallbackAPIVersion.VERSION2, **options),
            urlsplit(self.settings["url"]),
        )
        client.username_pw_set(self.settings["username"], self.settings["password"])
        client.reconnect_delay_set(0.1, 0.5)
        client.connect(address.hostname, address.port)
        client.loop_start()
        try:
            yield client
        finally:
            client.disconnect()
            client.loop_stop()

    async def publish(self, topic, payloads, qos=1, retain=False):
        def send():
            with self.client() as client:
                for sent in [client.publish(topic, each, qos, retain) for each in payloads]:
                    sent.wait_for_publish(PATIENCE)
                    assert sent.is_published()

        await asyncio.to_thread(send)


@asynccontextmanager
async def running_broker(data_dir):
    async with running_stores(data_dir, [BROKER]) as running:
        yield Broker(running.settings, running.children[BROKER.name])


@asynccontextmanager
async def running_telemetry(new_stack, broker, folders, **settings):
    name, archive_dir = f"fleet{next(_numbers)}", folders.mktemp("archive")
    own = {
        "mqtt": {**broker.settings, "client_id": name, "topic": f"{name}/+/raw"},
        "telemetry": {"archive_dir": archive_dir},
    }
    async with new_stack(**merged(own, settings)) as stack:

        async def stored(device, count):
            query = "SELECT count(*) FROM data_download_raw_message WHERE device_id = $1"
            await eventually(lambda: stack.postgres.fetchval(query, device), equals=count)

        stack.archive_dir, stack.stored = archive_dir, stored
        stack.topic = lambda device: f"{name}/{device}/raw"
        stack.publish = lambda device, *each, **how: broker.publish(
            stack.topic(device), each, **how
        )
        yield stack
