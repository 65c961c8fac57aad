"""Structured bodies and their state, in PostgreSQL."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

import asyncpg

from datadownload import v1
from datadownload.errors import DataLoss
from datadownload_services.document.loading import Loading
from datadownload_services.document.records import Stored, Target, writable
from datadownload_services.formats.sheet import Batch
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.postgres import POOL_SIZE, Connection, Pool
from datadownload_services.runtime.spool import Spool
from datadownload_services.runtime.turns import Turns

_WRITER = "data-download-writer"
_FIND = "SELECT * FROM data_download_content_state WHERE document_id = ANY($1)"
_READ_ROWS, _READ_BYTES = 2000, 4 * 1024 * 1024


@dataclass(frozen=True)
class Snapshot:
    """One whole generation of a body, whatever is written meanwhile."""

    record: Stored
    connection: Connection

    async def batches(self, query: str) -> AsyncGenerator[Batch, None]:
        row_size = self.record["size"] // max(self.record["row_count"], 1) + 1
        limit = max(1, min(_READ_ROWS, _READ_BYTES // row_size))
        cursor = await self.connection.cursor(query, self.record["document_id"])
        while rows := await cursor.fetch(limit):
            yield list(zip(*rows, strict=True))


class Bodies:
    def __init__(self, pool: Pool, clock: Clock, write_timeout: float) -> None:
        self._pool = pool
        self._clock = clock
        self._loading = Loading()
        self._write_timeout = write_timeout
        # Long writes must leave connections for renders and for the quick lookups.
        self._writers = Turns(POOL_SIZE // 4)

    async def find(self, ids: Sequence[str]) -> dict[str, Stored]:
        return _by_id(await self._pool.fetch(_FIND, ids)) if ids else {}

    async def begin_rounds(self, targets: Sequence[Target]) -> dict[str, Stored]:
        """Raise the fences. Frozen documents are left alone, and out of the result."""
        if not targets:
            return {}
        rows = await self._pool.fetch(
            """
            INSERT INTO data_download_content_state AS old
                (document_id, kind, unit, fence, round_began_at)
            SELECT *, 1, $4 FROM unnest($1::uuid[], $2::text[], $3::bytea[]) ORDER BY 1
            ON CONFLICT (document_id) DO UPDATE SET fence = old.fence + 1, round_began_at = $4
                WHERE old.state <> 'frozen'
            RETURNING *
            """,
            [target.id for target in targets],
            [target.kind.name for target in targets],
            [target.unit.SerializeToString() for target in targets],
            self._clock(),
        )
        return _by_id(rows)

    async def replace(self, target: Target, round_id: int, body: Spool) -> Stored:
        summary = body.digest.summary
        async with self._writing(target) as (connection, found):
            before = writable(found, round_id)
            await _delete_rows(connection, target, before)
            copied = await self._loading.load(connection, target, body)
            if copied != summary.row_count:
                raise DataLoss(f"stored {copied} rows of {summary.row_count}")
            return await _update_state(
                connection,
                target,
                state=target.kind.state_after_fetch(target.unit, before["round_began_at"]),
                round_id=round_id,
                schema_version=target.unit.content_version,
                row_count=summary.row_count,
                size=summary.size,
                sha256=summary.sha256,
                source_fetched_at=before["round_began_at"],
                updated_at=self._clock(),
            )

    async def delete(self, target: Target, audit_event: v1.Event) -> Stored:
        async with self._writing(target) as (connection, before):
            assert before, "a state row is never removed"
            await _delete_rows(connection, target, before)
            return await _update_state(
                connection,
                target,
                state="missing",
                fence=before["fence"] + 1,
                round_id=0,
                row_count=0,
                size=0,
                sha256="",
                source_fetched_at=None,
                updated_at=self._clock(),
                audit_event=audit_event.SerializeToString(),
            )

    @asynccontextmanager
    async def snapshot(self, document_id: str) -> AsyncIterator[Snapshot]:
        async with self.snapshots([document_id]) as found:
            yield found[document_id]

    @asynccontextmanager
    async def snapshots(self, ids: Sequence[str]) -> AsyncIterator[dict[str, Snapshot]]:
        """Of those that have a record. They share one connection."""
        async with (
            self._pool.acquire() as connection,
            connection.transaction(isolation="repeatable_read", readonly=True),
        ):
            records = _by_id(await connection.fetch(_FIND, ids))
            yield {id_: Snapshot(record, connection) for id_, record in records.items()}

    async def unmirrored(self, limit: int) -> list[Stored]:
        query = "SELECT * FROM data_download_content_state WHERE NOT mirrored LIMIT $1"
        return [dict(row) for row in await self._pool.fetch(query, limit)]

    async def mark_mirrored(self, records: Sequence[Stored]) -> None:
        # A locked row is being written again, and will be mirrored after that.
        await self._pool.execute(
            """
            UPDATE data_download_content_state SET mirrored = true, audit_event = NULL
            WHERE document_id IN (
                SELECT document_id FROM data_download_content_state
                JOIN unnest($1::uuid[], $2::bigint[]) AS done (document_id, generation)
                    USING (document_id, generation)
                FOR UPDATE SKIP LOCKED)
            """,
            [record["document_id"] for record in records],
            [record["generation"] for record in records],
        )

    async def end_stalled_writes(self) -> None:
        """PostgreSQL's own time-outs do not fire while a COPY waits for a paused client."""
        await self._pool.execute(
            """
            SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE application_name = $1 AND datname = current_database()
                AND xact_start < now() - make_interval(secs => $2)
            """,
            _WRITER,
            self._write_timeout,
        )

    @asynccontextmanager
    async def _writing(self, target: Target) -> AsyncIterator[tuple[Connection, Stored | None]]:
        """A transaction that holds the document's lock, and ends before a lease can."""
        async with (
            self._writers.taken(),
            self._pool.acquire() as connection,
            connection.transaction(),
        ):
            await connection.execute(
                f"""
                SET LOCAL application_name = '{_WRITER}';
                SET LOCAL idle_in_transaction_session_timeout = {int(self._write_timeout * 1000)}
                """
            )
            row = await connection.fetchrow(
                "SELECT * FROM data_download_content_state WHERE document_id = $1 FOR UPDATE",
                target.id,
            )
            yield connection, dict(row) if row else None


def _by_id(rows: Sequence[asyncpg.Record]) -> dict[str, Stored]:
    return {row["document_id"].hex: dict(row) for row in rows}


async def _delete_rows(connection: Connection, target: Target, before: Stored) -> None:
    if before["state"] != "missing":
        for table in target.kind.tables:
            await connection.execute(
                f"DELETE FROM {table.sql_name} WHERE document_id = $1", target.id
            )


async def _update_state(connection: Connection, target: Target, **fields: object) -> Stored:
    changes = ", ".join(f"{name} = ${number}" for number, name in enumerate(fields, 2))
    [row] = await connection.fetch(
        f"""
        UPDATE data_download_content_state
        SET generation = generation + 1, mirrored = false, {changes}
        WHERE document_id = $1 RETURNING *
        """,
        target.id,
        *fields.values(),
    )
    return dict(row)
