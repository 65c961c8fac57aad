"""`datadownload task`: the files that a task got."""

# ruff: noqa: A002

from pathlib import Path

import click

from datadownload import Client, v1
from datadownload.cli import options
from datadownload.cli.archives import MEMBER_COLUMNS, member_option, refuse_format
from datadownload.cli.link import print_link
from datadownload.cli.meter import meter
from datadownload.cli.outcome import print_saved
from datadownload.cli.tables import Columns, Listing
from datadownload.cli.text import SIMULATED, say

_FILE_COLUMNS: Columns[v1.TaskDocument] = {
    "path": lambda file: file.logical_path,
    "kind": lambda file: file.kind,
    "document": lambda file: file.document_id,
}
_NODE_COLUMNS: Columns[v1.TreeNode] = {
    "path": lambda node: node.path if node.HasField("document") else f"{node.path}/",
    "kind": lambda node: node.document.kind,
    "document": lambda node: node.document.document_id,
}


@click.command()
@click.argument("task_id")
@options.listing_options
@options.with_client
def files(client: Client, listing: Listing, task_id: str) -> None:
    """List all of a task's files."""
    listing.print(client.tasks.documents(task_id), _FILE_COLUMNS)


@click.command()
@click.argument("task_id")
@click.argument("folder", default="")
@options.listing_options
@options.with_client
def tree(client: Client, listing: Listing, task_id: str, folder: str) -> None:
    """List one folder of a task, by default the top one."""
    listing.print(client.tasks.folder(task_id, folder), _NODE_COLUMNS)


@click.command()
@click.argument("task_id")
@click.argument("path")
@options.format_option
@member_option
@options.output_option()
@options.with_client
def save(client: Client, task_id: str, path: str, format: str, member: str, output: Path) -> None:
    """Save one file of a task, or one member of an archive."""
    tasks = client.tasks
    simulated = tasks.get(task_id).simulated
    with meter() as show:
        if member:
            refuse_format(format)
            info = tasks.save_archive_member(task_id, path, member, output=output, on_progress=show)
        else:
            info = tasks.save_file(task_id, path, output=output, format=format, on_progress=show)
    print_saved(output, info)
    if simulated:
        say(SIMULATED)


@click.command()
@click.argument("task_id")
@click.argument("path")
@options.listing_options
@options.with_client
def archive(client: Client, listing: Listing, task_id: str, path: str) -> None:
    """List the members of a .tar.gz in a task."""
    listing.print(client.tasks.archive_members(task_id, path), MEMBER_COLUMNS)


@click.command()
@click.argument("task_id")
@click.argument("path")
@options.format_option
@options.with_client
def link(client: Client, task_id: str, path: str, format: str) -> None:
    """Print a short-lived link to one file of a task."""
    print_link(client.tasks.link(task_id, path, format=format))


COMMANDS = (files, tree, save, archive, link)
