"""Lists messages with how their parsing went, and has them parsed again."""

from collections.abc import Sequence

import asyncpg

from datadownload import v1
from datadownload_services.runtime.clock import timestamp
from datadownload_services.runtime.enums import ShortNames
from datadownload_services.runtime.rpc.paging import Page, read_token
from datadownload_services.runtime.stores.postgres import Pool
from datadownload_services.runtime.work.outbox import Outbox
from datadownload_services.telemetry.cursors import Cursor
from datadownload_services.telemetry.spans import Span

_STATES = ShortNames(v1.ParseState, v1.PARSE_STATE_UNSPECIFIED)
# Spelt out, so that the planner can use the partial indexes.
_CONDITIONS = {
    "": "true",
    "pending": "state = 'pending' AND due_at IS NOT NULL",
    "processing": "state = 'processing' AND due_at IS NOT NULL",
    "succeeded": "state = 'succeeded'",
    "failed": "state = 'failed'",
}
_REPLAY_PAGE = 5000


class ParseResults:
    def __init__(self, pool: Pool, outbox: Outbox) -> None:
        self._pool = pool
        self._outbox = outbox

    async def page(self, request: v1.ListDeviceMessagesRequest) -> v1.ListDeviceMessagesResponse:
        state = _STATES.name(request.state)
        rows, token = await self._find(request.id, Span.of(request), state, Page.of(request))
        return v1.ListDeviceMessagesResponse(messages=map(_message, rows), next_page_token=token)

    async def replay(
        self, request: v1.ReplayMessagesRequest, user: v1.User
    ) -> v1.ReplayMessagesResponse:
        state = "failed" if request.only_failed else ""
        page = Page(_REPLAY_PAGE, read_token(request.page_token))
        rows, token = await self._find(request.device_id, Span.of(request), state, page)
        async with self._pool.acquire() as connection, connection.transaction():
            # Taking the claim away fences out a worker that is parsing the message now.
            replayed = await connection.fetch(
                f"""
                UPDATE data_download_raw_message_parse
                SET state = 'pending', due_at = now(), attempts = 0, claim = NULL, error = NULL
                WHERE message_id = ANY(ARRAY(
                    SELECT message_id FROM data_download_raw_message_parse
                    WHERE message_id = ANY($1) AND {_CONDITIONS[state]}
                    ORDER BY message_id FOR UPDATE
                ))
                RETURNING message_id
                """,
                [row["id"] for row in rows],
            )
            # The audit log is in another store. Writing it first leaves no replay unrecorded.
            detail = _describe(request, len(replayed))
            await self._outbox.audit(user, "device.replay", request.device_id or "*", detail)
        return v1.ReplayMessagesResponse(replayed_count=len(replayed), next_page_token=token)

    async def _find(
        self, device_id: str, span: Span, state: str, page: Page
    ) -> tuple[Sequence[asyncpg.Record], str]:
        """By device, and then as they arrived. An empty id stands for every device."""
        after = Cursor.read(page.cursor) if page.cursor else Cursor("", span.start, 0)
        rows = await self._pool.fetch(
            f"""
            SELECT message.* FROM data_download_device AS device, LATERAL (
                SELECT id, device_id, topic, qos, retain, received_at, size, sha256, redelivered,
                    state, attempts, error, due_at
                FROM data_download_raw_message
                JOIN data_download_raw_message_parse ON message_id = id
                WHERE device_id = device.id AND {_CONDITIONS[state]} AND received_at < $3
                    AND received_at >= CASE WHEN device.id = $4 THEN $5 ELSE $2::timestamptz END
                    AND (device.id > $4 OR id > $6)
                ORDER BY received_at, id LIMIT {page.probe}
            ) AS message
            WHERE device.id {"=" if device_id else ">"} $1 AND device.id >= $4
            ORDER BY device.id, received_at, message.id LIMIT {page.probe}
            """,
            device_id,
            span.start,
            span.end,
            after.device_id,
            max(after.time, span.start),
            after.message_id,
        )
        return page.cut(
            rows, lambda row: str(Cursor(row["device_id"], row["received_at"], row["id"]))
        )


def _describe(request: v1.ReplayMessagesRequest, count: int) -> str:
    span = Span.of(request)
    words = [f"{count:,} failed messages" if request.only_failed else f"{count:,} messages"]
    if request.HasField("start"):
        words.append(f"from {span.start.isoformat()}")
    if request.HasField("end"):
        words.append(f"before {span.end.isoformat()}")
    return " ".join(words)


def _message(row: asyncpg.Record) -> v1.RawMessage:
    return v1.RawMessage(
        id=row["id"],
        device_id=row["device_id"],
        topic=row["topic"],
        qos=row["qos"],
        retain=row["retain"],
        redelivered=row["redelivered"],
        receive_time=timestamp(row["received_at"]),
        size=row["size"],
        sha256=row["sha256"].hex(),
        state=_STATES.value(row["state"]),
        attempts=row["attempts"],
        error=row["error"] or "",
        retry_time=timestamp(row["due_at"]) if row["state"] == "failed" else None,
    )
