"""What the commands that start a job and save its file have in common."""

from collections.abc import Callable
from pathlib import Path

import click
from rich import filesize

from datadownload import SavedPackage, v1
from datadownload.cli import options
from datadownload.cli.meter import resumable_meter
from datadownload.cli.outcome import print_extract
from datadownload.cli.tables import print_json
from datadownload.cli.text import counted, say

saving_options = options.together(
    click.option(
        "-o",
        "--output",
        type=click.Path(path_type=Path, readable=False),
        metavar="FILE|FOLDER",
        help="In a folder, by default this one, the server names the file.",
    ),
    click.option("--no-wait", is_flag=True, help="Print the package's id, and save nothing."),
    options.json_option,
)


def run_job(
    create: Callable[..., v1.Package],
    download: Callable[..., SavedPackage],
    *,
    output: Path | None,
    no_wait: bool,
    as_json: bool,
    **request: object,
) -> None:
    """`create` and `download` are the SDK's, and both take `request`."""
    if no_wait and output:
        raise click.UsageError("--no-wait does not go with -o.")
    if no_wait:
        job = create(**request)
        if as_json:
            print_json(job)
        else:
            say(job.id)
        return
    output = output or Path()
    with resumable_meter(output) as show_progress:
        saved = download(**request, output=output, on_progress=show_progress)
    if as_json:
        print_json(saved.package)
    else:
        _print_saved(saved)


def _print_saved(saved: SavedPackage) -> None:
    job = saved.package
    rows = f"{counted(job.done_count, 'row')}, " if job.type == v1.PACKAGE_TYPE_EXPORT else ""
    say(f"Saved {saved.path}: {rows}{filesize.decimal(job.size)}")
    if job.HasField("extract"):
        print_extract(job.extract)
