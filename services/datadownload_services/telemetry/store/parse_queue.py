"""Which messages wait to be parsed, who holds them, and how each attempt ended.

Times are PostgreSQL's, so workers need not agree on theirs. Whatever waits for locks on these rows
takes them in the order of their ids, and before any other lock.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from datadownload.backoff import Backoff
from datadownload_services.runtime.observe import metrics
from datadownload_services.runtime.stores.postgres import Connection, Pool
from datadownload_services.runtime.work.records import ClaimLost

BATCH = 200
_MAX_RETRY_DELAY = 3600


@dataclass(frozen=True, slots=True)
class Claimed:
    id: int
    device_id: str
    received_at: datetime
    size: int
    # Counts this one.
    attempts: int
    # The worker that held it before never came back.
    was_abandoned: bool


@dataclass(frozen=True, slots=True)
class Failure:
    error: str
    # Another attempt would end the same way.
    is_final: bool = False


class ParseQueue:
    def __init__(self, pool: Pool, *, ttl: float, max_attempts: int, retry_delay: float) -> None:
        self._pool = pool
        self.ttl = ttl
        self._max_attempts = max_attempts
        self._backoff = Backoff(retry_delay, _MAX_RETRY_DELAY)

    async def claim(self, token: str) -> list[Claimed]:
        """The first messages that are due, in the order of their arrival.

        An abandoned message may be what killed its worker, so each is claimed alone. A claim that
        lapsed across a restart of PostgreSQL was no attempt.
        """
        rows = await self._pool.fetch(
            f"""
            WITH due AS (
                SELECT message_id, state = 'processing' AS lapsed,
                    state = 'processing' AND claimed_at > pg_postmaster_start_time() AS abandoned
                FROM data_download_raw_message_parse WHERE due_at <= now()
                ORDER BY message_id LIMIT {BATCH} FOR UPDATE SKIP LOCKED
            ), taken AS (
                SELECT * FROM (
                    SELECT *, row_number() OVER arrival AS place,
                        bool_or(abandoned) OVER arrival AS is_behind_abandoned
                    FROM due WINDOW arrival AS (ORDER BY message_id)
                ) AS numbered WHERE place = 1 OR NOT is_behind_abandoned
            ), claimed AS (
                UPDATE data_download_raw_message_parse AS parse
                SET state = 'processing', claim = $1, claimed_at = now(),
                    due_at = now() + make_interval(secs => $2),
                    attempts = attempts + (abandoned OR NOT lapsed)::integer
                FROM taken WHERE parse.message_id = taken.message_id
                RETURNING parse.message_id, attempts, abandoned
            )
            SELECT id, device_id, received_at, size, attempts, abandoned
            FROM claimed JOIN data_download_raw_message ON id = message_id ORDER BY id
            """,
            token,
            self.ttl,
        )
        return [Claimed(*row) for row in rows]

    async def payloads(self, messages: Sequence[Claimed], limit: int) -> list[bytes]:
        """The first `limit` bytes of each."""
        rows = await self._pool.fetch(
            """
            SELECT substring(payload FOR $2::integer) FROM data_download_raw_message
            WHERE id = ANY($1) ORDER BY id
            """,
            [message.id for message in messages],
            limit,
        )
        if len(rows) < len(messages):
            # Another worker has parsed it, and it has been archived.
            raise ClaimLost
        return [row[0] for row in rows]

    async def renew(self, token: str) -> None:
        """Passes over the rows that the worker is committing."""
        await self._pool.execute(
            """
            UPDATE data_download_raw_message_parse SET due_at = now() + make_interval(secs => $2)
            WHERE message_id IN (
                SELECT message_id FROM data_download_raw_message_parse
                WHERE claim = $1 AND due_at IS NOT NULL FOR UPDATE SKIP LOCKED
            )
            """,
            token,
            self.ttl,
        )

    async def release(self, token: str) -> None:
        """Hand back what is still held, as if it had not been claimed."""
        await self._pool.execute(
            """
            UPDATE data_download_raw_message_parse
            SET state = CASE WHEN error IS NULL THEN 'pending' ELSE 'failed' END,
                claim = NULL, due_at = now(), attempts = attempts - 1
            WHERE message_id IN (
                SELECT message_id FROM data_download_raw_message_parse
                WHERE claim = $1 AND due_at IS NOT NULL ORDER BY message_id FOR UPDATE
            )
            """,
            token,
        )

    async def settle(
        self,
        connection: Connection,
        token: str,
        messages: Sequence[Claimed],
        failures: Mapping[int, Failure],
    ) -> None:
        """Begins the transaction that stores their events, and fences it."""
        # A worker that stalls must lose its locks along with its claim.
        await connection.execute(
            f"SET LOCAL idle_in_transaction_session_timeout = {max(int(self.ttl * 1000), 1)}"
        )
        ids = [message.id for message in messages]
        held = await connection.fetch(
            """
            UPDATE data_download_raw_message_parse
            SET state = 'succeeded', claim = NULL, due_at = NULL, error = NULL
            WHERE message_id = ANY(ARRAY(
                SELECT message_id FROM data_download_raw_message_parse
                WHERE message_id = ANY($1) AND claim = $2 ORDER BY message_id FOR UPDATE
            ))
            RETURNING message_id
            """,
            ids,
            token,
        )
        if len(held) < len(ids):
            raise ClaimLost
        if failures:
            await connection.executemany(
                """
                UPDATE data_download_raw_message_parse
                SET state = 'failed', error = $2, due_at = now() + make_interval(secs => $3),
                    attempts = attempts - $4::boolean::integer
                WHERE message_id = $1
                """,
                [
                    (
                        message.id,
                        failure.error,
                        self._delay(message, failure),
                        self.gives_up(message),
                    )
                    for message in messages
                    if (failure := failures.get(message.id))
                ],
            )

    async def measure(self) -> None:
        [(backlog, lag)] = await self._pool.fetch(
            """
            SELECT count(*), greatest(extract(epoch FROM now() - min(due_at)), 0)::float8
            FROM data_download_raw_message_parse WHERE due_at IS NOT NULL
            """
        )
        metrics.PARSE_BACKLOG.set(backlog)
        metrics.PARSE_LAG.set(lag)

    def gives_up(self, message: Claimed) -> bool:
        """Whether it has outlived too many workers, so that this claim is no further attempt."""
        # Its first loss may have been another message's doing, so it always gets a turn alone.
        return message.was_abandoned and message.attempts > max(self._max_attempts, 2)

    def _delay(self, message: Claimed, failure: Failure) -> float | None:
        """None once it has failed for good."""
        if failure.is_final or message.attempts >= self._max_attempts:
            return None
        return self._backoff.delay(message.attempts - 1)
