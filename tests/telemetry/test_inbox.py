from datetime import UTC, datetime, timedelta

from paho.mqtt.client import MQTTMessage

from datadownload_services.telemetry.inbox import Inbox
from datadownload_services.telemetry.topics import Topics


def test_only_old_messages_that_the_broker_delivers_again_expire():
    now = datetime(2026, 1, 1, tzinfo=UTC)
    inbox = Inbox(Topics("terminal/+/raw"), lambda: now)
    for qos, payload in [(1, b"old"), (0, b"only copy"), (1, b"new")]:
        now += timedelta(minutes=1)
        message = MQTTMessage(1, b"terminal/A/raw")
        message.qos, message.payload = qos, payload
        inbox.add(message)

    inbox.expire(timedelta(seconds=30))

    assert [each.message.payload for each in inbox.oldest()] == [b"only copy", b"new"]
