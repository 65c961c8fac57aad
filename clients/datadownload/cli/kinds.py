"""`datadownload kinds`"""

import click

from datadownload import Client, v1
from datadownload.cli.options import listing_options, with_client
from datadownload.cli.tables import Columns, Listing
from datadownload.cli.text import joined


def _choices(kind: v1.Kind) -> str:
    if kind.dev_types:
        return ",".join(f"{each.dev_type}={each.name}" for each in kind.dev_types)
    return ",".join(kind.sub_types) or (kind.sub_type_name and f"{kind.sub_type_name} (required)")


_COLUMNS: Columns[v1.Kind] = {
    "kind": lambda kind: kind.name,
    "dates": lambda kind: "daily" if kind.daily else "ignored",
    "formats": lambda kind: ",".join(kind.formats) or "as stored",
    "after the colon": _choices,
    "description": lambda kind: joined(
        kind.description,
        "(needs a grant)" if kind.restricted else "",
        "(simulated)" if kind.source.simulated else "",
    ),
}


@click.command()
@listing_options
@with_client
def kinds(client: Client, listing: Listing) -> None:
    """List the kinds of data, with subtypes and formats."""
    listing.print(client.kinds.list(), _COLUMNS)
