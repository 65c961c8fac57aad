"""Reads a device's events: by their time for a list, and as they were stored for a watch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import asyncpg
import orjson

from datadownload import v1
from datadownload.errors import InvalidArgument
from datadownload_services.runtime.rpc.paging import Page, make_token
from datadownload_services.runtime.stores.postgres import Pool
from datadownload_services.runtime.threads import in_thread
from datadownload_services.telemetry.cursors import Cursor
from datadownload_services.telemetry.gnss.events import TYPES, Event, event_message
from datadownload_services.telemetry.spans import Span

_UPDATE_EVENTS = 500
# Of JSON, which is longer than the message made from it. No one event takes over 500 kB.
_REPLY_BYTES = 2 * 1024 * 1024


class Bookmark(NamedTuple):
    """How far a watch has got. The default is past all events of its sequence."""

    sequence: int
    position: int = 2**31 - 1


class Events:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    async def page(self, request: v1.ListDeviceEventsRequest) -> v1.ListDeviceEventsResponse:
        page, span = Page.of(request), Span.of(request)
        if unknown := set(request.types).difference(TYPES):
            raise InvalidArgument.of("types", f"{min(unknown)[:64]!r} is not in {', '.join(TYPES)}")
        # The cursor takes the place of the bound on its side, so that the index scan begins there.
        low, high = (span.start, 0, 0), (span.end, 0, 0)
        if page.cursor and request.newest_first:
            high = min(high, Cursor.read(page.cursor)[1:])
        elif page.cursor:
            low = max(low, Cursor.read(page.cursor)[1:])
        direction = "DESC" if request.newest_first else "ASC"
        order = f"time {direction}, message_id {direction}, position {direction}"
        rows, has_more = await self._fetch(
            f"""
            SELECT event.* FROM unnest($2::text[]) AS wanted, LATERAL (
                SELECT * FROM data_download_device_event
                WHERE device_id = $1 AND type = wanted
                    AND (time, message_id, position) > ($3, $4, $5)
                    AND (time, message_id, position) < ($6, $7, $8)
                ORDER BY {order} LIMIT {page.probe}
            ) AS event
            """,
            order,
            page.size,
            request.id,
            list(set(request.types) or TYPES),
            *low,
            *high,
        )
        reply = v1.ListDeviceEventsResponse(events=await _messages(rows))
        if has_more:
            last = rows[-1]
            cursor = Cursor(request.id, last["time"], last["message_id"], last["position"])
            reply.next_page_token = make_token(str(cursor))
        return reply

    async def stored_after(
        self, device_id: str, bookmark: Bookmark, last_sequence: int
    ) -> tuple[list[v1.DeviceEvent], Bookmark]:
        """Some of the events up to `last_sequence`, and where to go on from."""
        rows, has_more = await self._fetch(
            f"""
            SELECT event.*, sequence FROM data_download_device_event_set AS stored, LATERAL (
                SELECT * FROM data_download_device_event
                WHERE message_id = stored.message_id
                    AND position > CASE WHEN sequence = $2 THEN $3 ELSE -1 END
                ORDER BY position LIMIT {_UPDATE_EVENTS + 1}
            ) AS event
            WHERE stored.device_id = $1 AND sequence BETWEEN $2 AND $4
            """,
            "sequence, position",
            _UPDATE_EVENTS,
            device_id,
            *bookmark,
            last_sequence,
        )
        if has_more:
            return await _messages(rows), Bookmark(rows[-1]["sequence"], rows[-1]["position"])
        return await _messages(rows), Bookmark(last_sequence)

    async def _fetch(
        self, query: str, order: str, count: int, *arguments: Any
    ) -> tuple[list[asyncpg.Record], bool]:
        """The first `count` rows, or as many as fit in a reply, and whether more follow."""
        rows = await self._pool.fetch(
            f"""
            SELECT * FROM (
                SELECT *, count(*) OVER () AS found_count,
                    sum(length(body::text)) OVER (ORDER BY {order}) AS bytes_so_far
                FROM ({query} ORDER BY {order} LIMIT {count + 1}) AS found
            ) AS sized WHERE bytes_so_far <= {_REPLY_BYTES} ORDER BY {order} LIMIT {count}
            """,
            *arguments,
        )
        return rows, bool(rows) and rows[0]["found_count"] > len(rows)


async def _messages(rows: Sequence[asyncpg.Record]) -> list[v1.DeviceEvent]:
    return await in_thread(lambda: list(map(_message, rows)))


def _message(row: asyncpg.Record) -> v1.DeviceEvent:
    event = Event(row["type"], row["time"], row["talker"], orjson.loads(row["body"]))
    return event_message(event, row["device_id"], row["message_id"], row["position"])
