"""Structured bodies and their records: every query on PostgreSQL but those that fill the tables."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import date, timedelta

import asyncpg

from datadownload import v1
from datadownload_services.document.records import Stored, Target
from datadownload_services.document.revisions import Day, revisions_in_use
from datadownload_services.document.series import Series
from datadownload_services.formats.sheet import Batch
from datadownload_services.kinds.identity import series_id
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.stores.postgres import POOL_SIZE, Connection, Pool
from datadownload_services.runtime.work.turns import Turns
from datadownload_services.trust.doubts import NEIGHBOURHOOD

_WRITER = "data-download-writer"
_FIND = "SELECT * FROM data_download_content_state WHERE document_id = ANY($1)"
_READ_ROWS, _READ_BYTES = 2000, 4 * 1024 * 1024
_FILL_BATCH = 5000
_SAVED = (
    *("unit", "revision", "superseded", "state", "generation", "version", "round_id", "row_count"),
    *("size", "sha256", "source_fetched_at", "updated_at", "audit_event", "fence"),
    *("round_began_at", "current_revision", "last_revision"),
)
_DERIVED = ("document_id", "standing", "kind", "schema_version", "series", "day")
_SAVE = f"""
    INSERT INTO data_download_content_state (mirrored, {", ".join(_SAVED + _DERIVED)})
    VALUES (false, {", ".join(f"${n + 1}" for n in range(len(_SAVED + _DERIVED)))})
    ON CONFLICT (document_id) DO UPDATE SET mirrored = false,
        {", ".join(f"{name} = excluded.{name}" for name in _SAVED + _DERIVED[1:])}
"""
_OF_SERIES = """
    SELECT document_id, day, state, row_count, source_fetched_at, standing
    FROM data_download_content_state WHERE series = $1 AND row_count > 0 AND NOT superseded
"""


@dataclass(frozen=True)
class Snapshot:
    """One whole generation of a body, whatever is written meanwhile."""

    record: Stored
    connection: Connection

    async def batches(self, query: str) -> AsyncGenerator[Batch, None]:
        row_size = self.record.size // max(self.record.row_count, 1) + 1
        limit = max(1, min(_READ_ROWS, _READ_BYTES // row_size))
        cursor = await self.connection.cursor(query, self.record.id)
        while rows := await cursor.fetch(limit):
            yield list(zip(*rows, strict=True))


@dataclass(frozen=True)
class Write:
    """A transaction that holds a day's lock."""

    day: Day
    connection: Connection

    async def delete_rows(self, document_id: str) -> None:
        for table in self.day.target.kind.tables:
            query = f"DELETE FROM {table.sql_name} WHERE document_id = $1"
            await self.connection.execute(query, document_id)

    async def rows_that_differ(self, one: str, other: str) -> int:
        """In any order. A row that changed counts once, as does a change beside the rows."""
        rows_changed, anything_changed = 0, False
        for table in self.day.target.kind.tables:
            statement = await self.connection.prepare(f"SELECT * FROM {table.sql_name}")
            names = [f'"{each.name}"' for each in statement.get_attributes()[2:]]
            rows = f"SELECT {', '.join(names)} FROM {table.sql_name} WHERE document_id ="
            count = "(SELECT count(*) FROM ({0} ${1} EXCEPT ALL {0} ${2}) AS rest)".format
            query = f"SELECT greatest({count(rows, 1, 2)}, {count(rows, 2, 1)})"
            differing = await self.connection.fetchval(query, one, other)
            rows_changed += differing if table.counted else 0
            anything_changed |= differing > 0
        return rows_changed or int(anything_changed)

    async def series(self) -> Series:
        """It stays locked, so that of two days that are stored at once, the later sees both."""
        target = self.day.target
        if not target.kind.daily:
            return Series(target, ())
        series, day = series_id(target.unit), date.fromisoformat(target.unit.date)
        reach = 2 * NEIGHBOURHOOD if target.kind.is_series else timedelta()
        await self.connection.execute("SELECT pg_advisory_xact_lock($1)", int(series[:15], 16))
        rows = await self.connection.fetch(
            f"""
            ({_OF_SERIES} AND day < $3 ORDER BY day DESC LIMIT 1)
            UNION ALL ({_OF_SERIES} AND day BETWEEN $3 AND $4 AND day <> $2)
            UNION ALL ({_OF_SERIES} AND day > $4 ORDER BY day LIMIT 1)
            """,
            *(series, day, day - reach, day + reach),
        )
        return Series(target, ((row["day"], _stored(row)) for row in rows))

    async def save(self, neighbours: Iterable[Stored] = ()) -> list[Stored]:
        """Returns every record that has changed."""
        target, saved = self.day.target, list(self.day.changed.values())
        for record in saved:
            await self.connection.execute(
                _SAVE,
                *(getattr(record, name) for name in _SAVED),
                *(record.id, record.standing.SerializeToString(), target.kind.name),
                *(target.unit.content_version, *_place(target.unit)),
            )
        for record in neighbours:
            # A locked one is being written, and is compared with this day after that.
            rows = await self.connection.fetch(
                """
                UPDATE data_download_content_state
                SET standing = $2, state = $3, version = version + 1, mirrored = false
                WHERE document_id = (
                    SELECT document_id FROM data_download_content_state WHERE document_id = $1
                    FOR UPDATE SKIP LOCKED)
                RETURNING *
                """,
                *(record.id, record.standing.SerializeToString(), record.state),
            )
            saved += map(_stored, rows)
        return saved


class Bodies:
    def __init__(self, pool: Pool, clock: Clock, write_timeout: float) -> None:
        self._pool = pool
        self._clock = clock
        self._write_timeout = write_timeout
        # Long writes must leave connections for renders and for the quick lookups.
        self._writers = Turns(POOL_SIZE // 4)

    async def fill_in_series(self) -> None:
        """Of the records that are older than those columns."""
        query = "SELECT document_id, unit FROM data_download_content_state WHERE series IS NULL"
        while rows := await self._pool.fetch(f"{query} LIMIT {_FILL_BATCH}"):
            await self._pool.executemany(
                "UPDATE data_download_content_state SET series = $2, day = $3"
                " WHERE document_id = $1",
                sorted((id_, *_place(v1.Unit.FromString(unit))) for id_, unit in rows),
            )

    async def find(self, ids: Sequence[str]) -> dict[str, Stored]:
        return _by_id(await self._pool.fetch(_FIND, ids)) if ids else {}

    async def begin_rounds(self, targets: Sequence[Target]) -> dict[str, Stored]:
        """Raise the fences, and give the records of the first revisions."""
        if not targets:
            return {}
        rows = await self._pool.fetch(
            """
            INSERT INTO data_download_content_state AS old
                (document_id, kind, unit, series, day, fence, round_began_at)
            SELECT *, 1, $6
            FROM unnest($1::uuid[], $2::text[], $3::bytea[], $4::uuid[], $5::date[]) ORDER BY 1
            ON CONFLICT (document_id) DO UPDATE SET fence = old.fence + 1, round_began_at = $6
            RETURNING *
            """,
            [target.id for target in targets],
            [target.kind.name for target in targets],
            [target.lasting_unit for target in targets],
            *zip(*(_place(target.unit) for target in targets), strict=True),
            self._clock(),
        )
        return _by_id(rows)

    @asynccontextmanager
    async def writing(self, target: Target, *revisions: int) -> AsyncIterator[Write]:
        """It ends before a lease can."""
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
            records = list(map(_stored, await connection.fetch(f"{_FIND} FOR UPDATE", [target.id])))
            if records and (later := revisions_in_use(records[0], revisions)):
                ids = list(map(target.id_of, later))
                records += map(_stored, await connection.fetch(f"{_FIND} FOR UPDATE", ids))
            yield Write(Day(target, records, self._clock()), connection)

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
        return list(map(_stored, await self._pool.fetch(query, limit)))

    async def mark_mirrored(self, records: Sequence[Stored]) -> None:
        # A locked row is being written again, and will be mirrored after that.
        await self._pool.execute(
            """
            UPDATE data_download_content_state SET mirrored = true, audit_event = NULL
            WHERE document_id IN (
                SELECT document_id FROM data_download_content_state
                JOIN unnest($1::uuid[], $2::bigint[]) AS done (document_id, version)
                    USING (document_id, version)
                FOR UPDATE SKIP LOCKED)
            """,
            [record.id for record in records],
            [record.version for record in records],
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


def _place(unit: v1.Unit) -> tuple[str, date | None]:
    return series_id(unit), date.fromisoformat(unit.date) if unit.date else None


def _stored(row: asyncpg.Record) -> Stored:
    return Stored.of(row["document_id"].hex, dict(row))


def _by_id(rows: Sequence[asyncpg.Record]) -> dict[str, Stored]:
    return {record.id: record for record in map(_stored, rows)}
