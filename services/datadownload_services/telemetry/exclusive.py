"""Work that one process does at a time."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import asyncpg

from datadownload_services.runtime.postgres import AnyConnection


@asynccontextmanager
async def exclusively(url: str, name: str, ttl: float) -> AsyncIterator[AnyConnection | None]:
    """A connection that holds the lock, or None while another does.

    The holder writes through this connection alone, so once it has lost the lock it cannot write.
    It loses it after `ttl` of silence, so one that is paused does not keep the others out.
    """
    connection = await asyncpg.connect(url, timeout=10)
    try:
        await connection.execute(
            f"""
            SET idle_session_timeout = {int(ttl * 1000)};
            SET idle_in_transaction_session_timeout = {int(ttl * 1000)};
            SELECT set_config('synchronous_commit', 'on', false)
            WHERE current_setting('synchronous_commit') = 'off'
            """
        )
        query = "SELECT pg_try_advisory_lock(hashtext($1))"
        yield connection if await connection.fetchval(query, f"data_download_{name}") else None
    finally:
        connection.terminate()
