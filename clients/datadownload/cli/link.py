"""`datadownload link`"""

import click

from datadownload import Client, v1
from datadownload.cli.options import with_client
from datadownload.cli.text import local_time, note, say


@click.command(short_help="Sign a file route, so that it works without a token.")
@click.argument("route")
@with_client
def link(client: Client, route: str) -> None:
    """Sign a file ROUTE, such as /api/dataDownload/packages/ID/file, for a short while."""
    print_link(client.links.create(route))


def print_link(signed: v1.Link) -> None:
    say(signed.url)
    note(f"It works without a token until {local_time(signed.expire_time)}.")
