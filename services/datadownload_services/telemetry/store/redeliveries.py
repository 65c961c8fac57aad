"""Tells a message that the broker sends again, for want of an acknowledgement, from a new one.

Equal payloads are real data, and DUP is also set on messages that were never committed. So all of
DUP, the packet id, the topic and the checksum have to agree, and with a recent message.
"""

from collections.abc import Iterable
from typing import Self

from datadownload_services.runtime.stores.postgres import AnyConnection
from datadownload_services.telemetry.store.messages import Message
from datadownload_services.telemetry.subscription import IN_FLIGHT

# Messages at QoS 0 lie between those of the window. Where nearly all are, the search ends here.
_MOST_SEARCHED = 100 * IN_FLIGHT


class Window:
    """The session's last IN_FLIGHT messages at QoS 1. Any before them have been acknowledged."""

    def __init__(self) -> None:
        # Oldest first. A broker reuses a packet id only once it is done with the message before.
        self._contents: dict[int, tuple[str, bytes]] = {}

    @classmethod
    async def committed(cls, connection: AnyConnection) -> Self:
        rows = await connection.fetch(
            f"""
            SELECT packet_id, topic, sha256 FROM (
                SELECT id, packet_id, topic, sha256 FROM data_download_raw_message
                WHERE id > (SELECT session_after FROM data_download_subscription)
                ORDER BY id DESC LIMIT {_MOST_SEARCHED}
            ) AS latest WHERE packet_id IS NOT NULL ORDER BY id DESC LIMIT {IN_FLIGHT}
            """
        )
        window = cls()
        for row in reversed(rows):
            window._add(row["packet_id"], (row["topic"], row["sha256"]))
        return window

    def admit(self, batch: Iterable[Message]) -> list[Message]:
        """Those to store. It takes them for committed, so it is of no use after a failure."""
        new = []
        for message in batch:
            if message.packet_id is not None:
                content = message.topic, message.sha256
                if message.redelivered and self._contents.get(message.packet_id) == content:
                    continue
                self._add(message.packet_id, content)
            new.append(message)
        return new

    def _add(self, packet_id: int, content: tuple[str, bytes]) -> None:
        self._contents.pop(packet_id, None)
        self._contents[packet_id] = content
        if len(self._contents) > IN_FLIGHT:
            del self._contents[next(iter(self._contents))]
