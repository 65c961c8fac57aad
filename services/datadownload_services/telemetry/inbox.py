"""Messages between their arrival and their commit."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from paho.mqtt.client import MQTTMessage

from datadownload_services.runtime.clock import Clock
from datadownload_services.telemetry.spans import EARLIEST
from datadownload_services.telemetry.store.messages import Message
from datadownload_services.telemetry.topics import Topics

BATCH_MESSAGES, _BATCH_BYTES = 100, 8 * 1024 * 1024
# The broker's window bounds only the number of messages, and only those at QoS 1.
_MAX_MESSAGES, _MAX_BYTES = 5000, 64 * 1024 * 1024


@dataclass(slots=True)
class Arrival:
    message: Message
    # To acknowledge it by, for as long as the connection that delivered it lasts.
    packet_id: int | None


class Inbox:
    def __init__(self, topics: Topics, clock: Clock) -> None:
        self._topics = topics
        self._clock = clock
        self._arrivals: deque[Arrival] = deque()
        self._bytes = 0
        self._latest = EARLIEST

    @property
    def is_full(self) -> bool:
        return len(self._arrivals) >= _MAX_MESSAGES or self._bytes >= _MAX_BYTES

    def add(self, received: MQTTMessage) -> None:
        topic = received.topic.replace("\0", "\ufffd")
        message = Message(
            self._topics.device_of(topic),
            topic,
            received.qos,
            bool(received.retain),
            self._next_time(self._clock()),
            bytes(received.payload),
            packet_id=received.mid if received.qos else None,
            redelivered=bool(received.dup),
        )
        self._arrivals.append(Arrival(message, message.packet_id))
        self._bytes += len(message.payload)

    def oldest(self) -> list[Arrival]:
        batch, size = [], 0
        for arrival in self._arrivals:
            batch.append(arrival)
            size += len(arrival.message.payload)
            if len(batch) == BATCH_MESSAGES or size >= _BATCH_BYTES:
                break
        return batch

    def remove_until(self, last: datetime) -> None:
        while self._arrivals and self._arrivals[0].message.received_at <= last:
            self._bytes -= len(self._arrivals.popleft().message.payload)

    def give_back(self) -> None:
        """Forget what the broker will deliver again. The rest exists nowhere else."""
        self._keep(lambda each: each.packet_id is None)

    def expire(self, age: timedelta) -> None:
        """Forget what the broker has by now delivered to another ingestor."""
        limit = self._clock() - age
        self._keep(lambda each: not each.message.qos or each.message.received_at > limit)

    def disown(self) -> None:
        """The connection has ended. A broker that crashed may not have these any more."""
        for arrival in self._arrivals:
            arrival.packet_id = None

    def continue_after(self, stored: datetime) -> None:
        """Another ingestor, with another clock, may have stored messages meanwhile."""
        self._latest = stored
        for arrival in self._arrivals:
            arrival.message.received_at = self._next_time(arrival.message.received_at)

    def _keep(self, is_kept: Callable[[Arrival], bool]) -> None:
        self._arrivals = deque(filter(is_kept, self._arrivals))
        self._bytes = sum(len(each.message.payload) for each in self._arrivals)

    def _next_time(self, now: datetime) -> datetime:
        self._latest = max(now, self._latest + timedelta.resolution)
        return self._latest
