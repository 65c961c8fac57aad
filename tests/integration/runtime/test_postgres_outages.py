"""The server has ended a connection and said so, but the connection has yet to close."""

import asyncio
import gc
import logging
from urllib.parse import urlsplit

import asyncpg
import pytest

from datadownload_services.runtime.observe import logs
from datadownload_services.runtime.outages import is_outage
from datadownload_services.runtime.stores.postgres import copy_into


@pytest.fixture
async def relayed(stores, stack):
    """A pool, and a function that ends one of its connections so."""
    url = stores.environment["DATADOWNLOAD_POSTGRES_URL"]
    address, ended, ends = urlsplit(url), asyncio.Event(), []

    async def copy(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)

    async def relay_all_but_the_close(from_client, to_client):
        from_server, to_server = await asyncio.open_connection(address.hostname, address.port)
        ends.extend((to_client, to_server))
        sending = asyncio.create_task(copy(from_client, to_server))
        await copy(from_server, to_client)
        sending.cancel()
        ended.set()

    async def end(connection):
        await stack.postgres.execute("SELECT pg_terminate_backend($1)", connection.get_server_pid())
        await ended.wait()
        # A round trip, during which the connection reads the server's last words.
        await stack.postgres.execute("SELECT 1")

    async with await asyncio.start_server(relay_all_but_the_close, "127.0.0.1") as relay:
        port = relay.sockets[0].getsockname()[1]
        pool = await asyncpg.create_pool(url, host="127.0.0.1", port=port, min_size=0)
        yield pool, end
        pool.terminate()
        for each in ends:
            each.close()


async def test_a_query_meets_an_outage(relayed):
    pool, end = relayed
    connection = await pool.acquire()
    await end(connection)
    with pytest.raises(asyncpg.InternalClientError) as failure:
        await connection.fetch("SELECT 1")
    assert is_outage(failure.value)


async def test_a_copy_in_a_transaction_meets_an_outage_and_logs_no_error(relayed, caplog):
    pool, end = relayed

    async def load():
        async with pool.acquire() as connection, connection.transaction():
            await end(connection)
            await copy_into(connection, "anything", ["n"], b"")

    # What earlier tests left behind must not be taken for this one's.
    gc.collect()
    caplog.clear()
    logging.getLogger("asyncio").addFilter(logs._outage_as_warning)
    try:
        assert is_outage(*await asyncio.gather(load(), return_exceptions=True))
        await asyncio.sleep(0)
        gc.collect()
    finally:
        logging.getLogger("asyncio").removeFilter(logs._outage_as_warning)
    assert [record for record in caplog.records if record.levelno >= logging.ERROR] == []
