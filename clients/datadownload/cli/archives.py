"""What tasks and the catalogue share in order to look inside a .tar.gz."""

import click

from datadownload import v1
from datadownload.cli.options import Decorator
from datadownload.cli.tables import Columns
from datadownload.cli.text import local_time
from datadownload.states import enum_word

MEMBER_COLUMNS: Columns[v1.ArchiveEntry] = {
    "type": lambda entry: enum_word(entry, "type"),
    "size": lambda entry: entry.size,
    "modified": lambda entry: local_time(entry.modify_time),
    "path": lambda entry: entry.path + (f" -> {entry.link_target}" if entry.link_target else ""),
}

member_option: Decorator = click.option(
    "--member", default="", metavar="PATH", help="Save only this member of a .tar.gz."
)


def refuse_format(file_format: str) -> None:
    if file_format:
        raise click.UsageError("--format does not apply to an archive's member.")
