"""Sends the terminals' messages to a broker, as time passes."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

import structlog
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from datadownload_services.local.demo.terminals.fleet import Terminal
from datadownload_services.runtime.settings import MqttSettings, StartupError

log = structlog.get_logger()

_PORTS = {"mqtt": 1883, "mqtts": 8883}
# Beyond this many unacknowledged messages, new ones are dropped.
_BACKLOG = 1000


async def publish(settings: MqttSettings, terminals: Sequence[Terminal]) -> None:
    """Until it is cancelled. Nothing is sent for the time that the broker is away."""
    topic = settings.topic.removesuffix("/#")
    due = dict.fromkeys(terminals, 0)
    with _connection(settings) as client:
        while True:
            await asyncio.sleep(1 - time.time() % 1)
            second = round(time.time())
            for terminal in terminals:
                if client.is_connected() and second >= due[terminal]:
                    due[terminal] = second + terminal.period
                    payload = terminal.payload(datetime.fromtimestamp(second, UTC))
                    client.publish(topic.replace("+", terminal.id), payload, qos=1)


@contextmanager
def _connection(settings: MqttSettings) -> Iterator[Client]:
    """The client's own thread connects, and connects again after every failure."""
    url, tls = settings.url, settings.tls
    if url is None or url.host is None:
        raise StartupError("the simulated terminals need a broker: set DATADOWNLOAD_MQTT__URL")
    client = Client(CallbackAPIVersion.VERSION2)
    if settings.username:
        password = settings.password.get_secret_value() if settings.password else None
        client.username_pw_set(settings.username, password)
    if url.scheme == "mqtts":
        files = (tls.ca_file, tls.cert_file, tls.key_file)
        ca_file, cert_file, key_file = (str(file) if file else None for file in files)
        client.tls_set(ca_file, cert_file, key_file)
    client.max_queued_messages_set(_BACKLOG)
    client.reconnect_delay_set(1, 4)
    client.on_connect = lambda _client, _data, _flags, reason, _properties: log.info(
        "the broker answered", answer=str(reason)
    )
    client.on_connect_fail = lambda _client, _data: log.info("waiting for the broker")
    client.connect_async(url.host.strip("[]"), url.port or _PORTS[url.scheme])
    client.loop_start()
    try:
        yield client
    finally:
        client.disconnect()
        client.loop_stop()
