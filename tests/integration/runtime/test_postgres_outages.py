import asyncio
from urllib.parse import urlsplit

import asyncpg
import pytest

from datadownload_services.runtime.outages import is_outage


async def test_a_connection_that_is_ended_but_not_yet_closed_is_an_outage(stores, stack):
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

    async with await asyncio.start_server(relay_all_but_the_close, "127.0.0.1") as relay:
        port = relay.sockets[0].getsockname()[1]
        connection = await asyncpg.connect(url, host="127.0.0.1", port=port)
        try:
            await stack.postgres.execute(
                "SELECT pg_terminate_backend($1)", connection.get_server_pid()
            )
            await ended.wait()
            # A round trip, during which the connection reads the server's last words.
            await stack.postgres.execute("SELECT 1")
            with pytest.raises(asyncpg.InternalClientError) as failure:
                await connection.fetch("SELECT 1")
        finally:
            connection.terminate()
            for end in ends:
                end.close()

    assert is_outage(failure.value)
