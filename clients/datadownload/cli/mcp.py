"""`datadownload mcp`"""

import asyncio

import click

from datadownload.cli.options import Server
from datadownload.connection import Certificates, find_connection


@click.command(short_help="Serve the MCP tools on standard input and output.")
@click.pass_obj
def mcp(server: Server) -> None:
    """Serve the MCP tools on standard input and output, for an AI agent's client to start.

    DATADOWNLOAD_TOKEN must be a token of USER_AI, from `datadownload token create USER_AI`.
    """
    certificates = Certificates.read(server.ca_file, server.cert_file, server.key_file)
    connection = find_connection(server.url, None, certificates)
    # The MCP library takes a second to import, which no other command should wait for.
    from datadownload.mcp.stdio import serve

    asyncio.run(serve(connection))
