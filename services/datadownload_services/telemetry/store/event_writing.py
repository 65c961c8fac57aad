"""Writes the events of parsed messages and their devices' states, and removes old events."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial

import asyncpg
import orjson

from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.stores.postgres import Connection, Pool
from datadownload_services.runtime.threads import in_thread
from datadownload_services.telemetry.gnss.events import Event
from datadownload_services.telemetry.gnss.state import State
from datadownload_services.telemetry.store.parse_queue import Claimed

_SWEEP_MESSAGES = 500


class EventBatch:
    """`add` does the encoding, so call it in a thread."""

    def __init__(self) -> None:
        self.count = 0
        self._ids: list[int] = []
        # Of the messages that have events.
        self._messages: list[Claimed] = []
        self._events: list[str] = []
        self._states: defaultdict[str, State] = defaultdict(State)

    def add(self, message: Claimed, events: Sequence[Event]) -> None:
        self._ids.append(message.id)
        if events:
            self.count += len(events)
            self._messages.append(message)
            self._events.append(orjson.dumps(list(map(tuple, events))).decode())
            self._states[message.device_id].add(events, message.id, message.received_at)

    async def write(self, connection: Connection, now: datetime) -> None:
        """Within a transaction that holds the messages. Their earlier events are replaced."""
        replayed = await self._remove_earlier(connection, now)
        if not self._messages:
            return
        await connection.execute(
            """
            INSERT INTO data_download_device_event
                (message_id, device_id, position, type, time, talker, body)
            SELECT id, device_id, place - 1,
                event ->> 0, (event ->> 1)::timestamptz, event ->> 2, event -> 3
            FROM unnest($1::bigint[], $2::text[], $3::jsonb[]) AS message (id, device_id, events),
                jsonb_array_elements(events) WITH ORDINALITY AS listed (event, place)
            """,
            [message.id for message in self._messages],
            [message.device_id for message in self._messages],
            self._events,
        )
        # Last, since parsers that share a device take turns from here to their commit.
        await self._publish(connection, replayed, now)

    async def _remove_earlier(self, connection: Connection, now: datetime) -> set[int]:
        """A replayed message keeps its sequence, so that no watcher gets its events twice."""
        rows = await connection.fetch(
            """
            UPDATE data_download_device_event_set SET stored_at = $2 WHERE message_id = ANY($1)
            RETURNING message_id
            """,
            self._ids,
            now,
        )
        if replayed := [row[0] for row in rows]:
            await connection.execute(
                "DELETE FROM data_download_device_event WHERE message_id = ANY($1)", replayed
            )
        return set(replayed)

    async def _publish(self, connection: Connection, replayed: set[int], now: datetime) -> None:
        new = [message for message in self._messages if message.id not in replayed]
        # Every parser locks devices in the same order.
        stored = await connection.fetch(
            """
            WITH new AS (
                SELECT *, row_number() OVER (PARTITION BY device_id ORDER BY id DESC) - 1 AS later
                FROM unnest($2::bigint[], $3::text[]) AS given (id, device_id)
            ), locked AS (
                INSERT INTO data_download_device_state AS state (device_id, last_sequence)
                SELECT device_id, count(id)
                FROM unnest($1::text[]) AS device_id LEFT JOIN new USING (device_id)
                GROUP BY device_id ORDER BY device_id
                ON CONFLICT (device_id) DO UPDATE
                SET last_sequence = state.last_sequence + excluded.last_sequence
                RETURNING *
            ), numbered AS (
                INSERT INTO data_download_device_event_set
                    (message_id, device_id, sequence, stored_at)
                SELECT id, new.device_id, last_sequence - later, $4
                FROM new JOIN locked ON locked.device_id = new.device_id
            )
            SELECT device_id, parts FROM locked
            """,
            list(self._states),
            [message.id for message in new],
            [message.device_id for message in new],
            now,
        )
        await connection.execute(
            """
            UPDATE data_download_device_state AS state SET parts = merged.parts
            FROM unnest($1::text[], $2::bytea[]) AS merged (device_id, parts)
            WHERE state.device_id = merged.device_id
            """,
            [row["device_id"] for row in stored],
            await in_thread(partial(self._merged, stored)),
        )

    def _merged(self, stored: Sequence[asyncpg.Record]) -> list[bytes]:
        merged = []
        for device_id, parts in stored:
            state = State.load(parts)
            state.merge(self._states[device_id])
            merged.append(state.dump())
        return merged


async def expire_events(pool: Pool, clock: Clock, retention_days: int) -> None:
    """In short transactions, which pass over what a parser or another sweep holds."""
    now = clock()
    # However long the retention is, this is a date.
    before = now - timedelta(days=min(retention_days, now.toordinal() - 2))
    while await pool.fetchval(
        f"""
        WITH expired AS (
            DELETE FROM data_download_device_event_set WHERE message_id = ANY(ARRAY(
                SELECT message_id FROM data_download_device_event_set WHERE stored_at < $1
                ORDER BY stored_at LIMIT {_SWEEP_MESSAGES} FOR UPDATE SKIP LOCKED
            ))
            RETURNING message_id
        ), removed AS (
            DELETE FROM data_download_device_event
            WHERE message_id = ANY(ARRAY(SELECT message_id FROM expired))
        )
        SELECT count(*) = {_SWEEP_MESSAGES} FROM expired
        """,
        before,
    ):
        pass
