"""The manifest of archive files, and the purge that goes with each of its rows."""

import dataclasses
from datetime import datetime

from datadownload.errors import Aborted, DataLoss
from datadownload_services.runtime.stores.postgres import AnyConnection
from datadownload_services.telemetry.spans import Span


@dataclasses.dataclass(frozen=True)
class ArchiveFile:
    """A row of the manifest."""

    device_id: str
    first_at: datetime
    last_at: datetime
    path: str
    size: int
    sha256: bytes
    index_sha256: bytes
    message_count: int

    @property
    def index_path(self) -> str:
        return self.path.removesuffix(".txt") + ".index.csv"

    def damage(self, problem: str) -> DataLoss:
        return DataLoss(
            f"the archive of {self.first_at.date()} {problem}; an operator must restore it",
            reason="ARCHIVE_DAMAGED",
        )


_COLUMNS = ", ".join(field.name for field in dataclasses.fields(ArchiveFile))


async def files_of(connection: AnyConnection, device_id: str, span: Span) -> list[ArchiveFile]:
    rows = await connection.fetch(
        f"""
        SELECT {_COLUMNS} FROM data_download_archive_file
        WHERE device_id = $1 AND last_at >= $2 AND first_at < $3 ORDER BY first_at
        """,
        device_id,
        span.start,
        span.end,
    )
    return [ArchiveFile(**row) for row in rows]


async def has_path(connection: AnyConnection, path: str) -> bool:
    query = "SELECT 1 FROM data_download_archive_file WHERE lower(path) = lower($1)"
    return bool(await connection.fetchval(query, path))


async def newest_path(connection: AnyConnection) -> str | None:
    query = "SELECT path FROM data_download_archive_file ORDER BY created_at DESC LIMIT 1"
    path: str | None = await connection.fetchval(query)
    return path


async def oldest_messages(
    connection: AnyConnection, after_device: str, before: datetime
) -> list[tuple[str, datetime]]:
    """Some of the next devices that have messages from before then, each with its first."""
    rows = await connection.fetch(
        """
        SELECT id, received_at FROM data_download_device d, LATERAL (
            SELECT received_at FROM data_download_raw_message
            WHERE device_id = d.id AND received_at < $2 ORDER BY received_at LIMIT 1
        ) AS oldest
        WHERE id > $1 ORDER BY id LIMIT 500
        """,
        after_device,
        before,
    )
    return [(row["id"], row["received_at"]) for row in rows]


async def first_arrival(connection: AnyConnection, device_id: str, span: Span) -> datetime | None:
    first: datetime | None = await connection.fetchval(
        """
        SELECT min(received_at) FROM data_download_raw_message
        WHERE device_id = $1 AND received_at >= $2 AND received_at < $3
        """,
        device_id,
        span.start,
        span.end,
    )
    return first


async def awaits_parsing(connection: AnyConnection, device_id: str, span: Span) -> bool:
    query = """
        SELECT 1 FROM data_download_raw_message
        JOIN data_download_raw_message_parse ON message_id = id AND due_at IS NOT NULL
        WHERE device_id = $1 AND received_at >= $2 AND received_at < $3 LIMIT 1
    """
    return bool(await connection.fetchval(query, device_id, span.start, span.end))


async def add(connection: AnyConnection, file: ArchiveFile) -> None:
    """Belongs in one transaction with `purge`."""
    values = dataclasses.astuple(file)
    numbers = ", ".join(f"${number}" for number in range(1, len(values) + 1))
    await connection.execute(
        f"INSERT INTO data_download_archive_file ({_COLUMNS}) VALUES ({numbers})", *values
    )


async def purge(connection: AnyConnection, file: ArchiveFile) -> None:
    status = await connection.execute(
        """
        WITH parsed AS (
            DELETE FROM data_download_raw_message_parse WHERE message_id = ANY(ARRAY(
                SELECT id FROM data_download_raw_message
                JOIN data_download_raw_message_parse AS parse ON message_id = id
                WHERE due_at IS NULL AND device_id = $1 AND received_at BETWEEN $2 AND $3
                -- In the order that a replay locks them, or the two could deadlock.
                ORDER BY id FOR UPDATE OF parse
            ))
            RETURNING message_id AS id
        )
        DELETE FROM data_download_raw_message WHERE id IN (SELECT id FROM parsed)
        """,
        file.device_id,
        file.first_at,
        file.last_at,
    )
    if status != f"DELETE {file.message_count}":
        raise Aborted("some of the day's messages are being replayed")
