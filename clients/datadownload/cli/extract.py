"""`datadownload extract`"""

from typing import Any

import click

from datadownload import Client, v1
from datadownload.cli import options
from datadownload.cli.dataset import category_filter
from datadownload.cli.new_jobs import run_job, saving_options
from datadownload.cli.tables import Columns, Listing
from datadownload.cli.text import local_time
from datadownload.states import enum_word

_RECORDS: Columns[v1.ExtractRecord] = {
    "id": lambda record: record.id,
    "state": enum_word,
    "user": lambda record: record.user,
    "dataset": lambda record: record.extract.dataset,
    "division": lambda record: record.extract.division_code,
    "format": lambda record: record.format,
    "layers": lambda record: record.extract.layer_count,
    "features": lambda record: record.extract.feature_count,
    "bytes": lambda record: record.size,
    "created": lambda record: local_time(record.create_time),
    "error": lambda record: record.error,
}
_STATISTICS: Columns[v1.ExtractStatistic] = {
    "user": lambda row: row.user,
    "category": lambda row: enum_word(row, "category"),
    "subtype": lambda row: row.subtype,
    "downloads": lambda row: row.download_count,
    "features": lambda row: row.feature_count,
    "bytes": lambda row: row.size,
}

_whose_options = options.together(
    options.all_users_option,
    click.option("--user", default="", metavar="NAME", help="This user's, for an admin."),
)


@click.group()
def extract() -> None:
    """Get a division's part of a geodatabase."""


@extract.command(short_help="Extract a division, save the ZIP and print its password.")
@click.argument("dataset")
@click.argument("division_code", metavar="DIVISION")
@click.option("--format", default="", metavar="gdb|gpkg", help="Default: the dataset's first.")
@click.option(
    "--priority", type=click.IntRange(0, 10), default=0, help="The highest goes first. Default: 0."
)
@saving_options
@options.with_client
def run(client: Client, **choices: Any) -> None:
    """Extract a division from a dataset, save the encrypted ZIP and print its password.

    `datadownload dataset list` and `division list` show what there is. The job is a package, so
    `datadownload package` cancels and downloads it, and shows its owner the password again.
    """
    run_job(client.extracts.create, client.extracts.download, **choices)


@extract.command()
@_whose_options
@click.option("--dataset", default="", help="Only of this dataset.")
@category_filter
@options.state_option(v1.PackageState)
@options.time_options("--created-after", "--created-before")
@options.listing_options
@options.with_client
def records(client: Client, listing: Listing, **filters: Any) -> None:
    """List the extracts that have ended, newest first."""
    listing.print(client.extracts.records(**filters), _RECORDS)


@extract.command()
@_whose_options
@click.option("--by-user", is_flag=True, help="Everybody's, each user apart, for an admin.")
@options.listing_options
@options.with_client
def statistics(client: Client, listing: Listing, **filters: Any) -> None:
    """Sum up completed extracts by category and subtype."""
    listing.print(client.extracts.statistics(**filters), _STATISTICS)
