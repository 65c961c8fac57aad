"""`datadownload package`"""

# ruff: noqa: A002

import shlex
from pathlib import Path
from typing import Any

import click
from rich import filesize

from datadownload import Client, v1, verify
from datadownload.cli import options, outcome
from datadownload.cli.link import print_link
from datadownload.cli.meter import package_status, resumable_meter
from datadownload.cli.tables import Columns, Listing, print_json, print_record
from datadownload.cli.text import SIMULATED, joined, local_time, note, say
from datadownload.part_file import check_writable
from datadownload.selections import check_format
from datadownload.states import enum_word

_COLUMNS: Columns[v1.Package] = {
    "id": lambda job: job.id,
    "type": lambda job: enum_word(job, "type"),
    "state": enum_word,
    "done": lambda job: f"{job.done_count}/{job.total_count}",
    "bytes": lambda job: job.size,
    "owner": lambda job: job.owner,
    "created": lambda job: local_time(job.create_time),
    "file": lambda job: job.file_name,
    "title": lambda job: job.title,
}
_FIELDS: Columns[v1.Package] = {
    "Package": lambda job: job.id,
    "Type": lambda job: enum_word(job, "type"),
    "Title": lambda job: job.title,
    "State": enum_word,
    "Error": lambda job: job.error,
    "Dead letter": lambda job: "yes" if job.dead_letter else "",
    "Owner": lambda job: job.owner,
    "Tasks": lambda job: " ".join(job.task_ids),
    "Module": lambda job: job.module,
    "Filters": lambda job: shlex.join(map("=".join, sorted(job.filters.items()))),
    "Dataset": lambda job: job.extract.dataset,
    "Division": lambda job: joined(job.extract.division_code, job.extract.division_name),
    "Priority": lambda job: job.extract.priority or "",
    "Format": lambda job: job.format,
    "Merged as": lambda job: job.merge,
    "Progress": package_status,
    "Holds": lambda job: outcome.extract_size(job.extract) if job.extract.layer_count else "",
    "Empty": lambda job: job.extract.empty_reason,
    "Left out": lambda job: shlex.join(job.extract.contents.left_out_layers),
    "Password": lambda job: job.extract.password,
    "No password": lambda job: job.extract.password_problem,
    "File": lambda job: job.file_name,
    "Size": lambda job: filesize.decimal(job.size) if job.size else "",
    "SHA-256": lambda job: job.sha256,
    "Created": lambda job: local_time(job.create_time),
    "Finished": lambda job: local_time(job.finish_time),
    "Expires": lambda job: local_time(job.expire_time),
}


@click.group()
def package() -> None:
    """Build ZIPs of tasks, and follow and download any job."""


@package.command(short_help="Start building a ZIP of tasks, and print its id.")
@click.argument("task_ids", nargs=-1, required=True)
@click.option("--path", "paths", multiple=True, help="Only this file or folder. Repeatable.")
@options.format_option
@options.merge_option
@options.output_option(required=False)
@options.json_option
@options.with_client
def create(
    client: Client,
    task_ids: tuple[str, ...],
    paths: tuple[str, ...],
    format: str,
    merge: str,
    output: Path | None,
    as_json: bool,
) -> None:
    """Start building a ZIP of tasks, and print its id. With -o, wait and save it.

    Paths that come to one file give that file, and no ZIP, unless it is merged.
    """
    if output and as_json:
        raise click.UsageError("--json does not go with -o.")
    if output:
        check_writable(output)
    tasks = client.tasks.batch_get(task_ids)
    selections = [each for task in tasks for each in task.selections]
    check_format(format, selections, client.kinds.list(), merge)
    created = client.packages.create(task_ids, format=format, merge=merge, paths=paths)
    for task_id in dict.fromkeys(task_ids):
        if task_id not in created.task_ids:
            note(f"Skipped task {task_id}: it was not found.")
    if output and created.direct_url:
        outcome.print_saved(output, client.packages.save(created, output=output))
        if any(task.simulated for task in tasks):
            say(SIMULATED)
    elif output:
        _download(client, created, output)
    elif as_json:
        print_json(created)
    elif created.direct_url:
        note("That is one file, so no package was made. Save it with -o, or from this route:")
        say(created.direct_url)
    else:
        say(created.id)


@package.command("list")
@options.all_users_option
@options.state_option(v1.PackageState)
@options.enum_option("--type", v1.PackageType, "Only of this type.")
@click.option("--dead-letters", is_flag=True, help="Only those that a lasting fault made fail.")
@options.time_options("--created-after", "--created-before")
@options.listing_options
@options.with_client
def list_packages(client: Client, listing: Listing, **filters: Any) -> None:
    """List packages, newest first."""
    listing.print(client.packages.list(**filters), _COLUMNS)


@package.command()
@click.argument("package_id")
@options.json_option
@options.with_client
def show(client: Client, package_id: str, as_json: bool) -> None:
    """Show a package, its progress and, of your own extract, the password."""
    print_record(client.packages.get(package_id), _FIELDS, as_json)


@package.command()
@click.argument("package_id")
@options.json_option
@options.with_client
def watch(client: Client, package_id: str, as_json: bool) -> None:
    """Follow a package to its end; exit 1 if it has no file."""
    with resumable_meter(None) as show_progress:
        ended = client.packages.wait(package_id, on_progress=show_progress)
    print_record(ended, _FIELDS, as_json)
    if ended.state != v1.PACKAGE_STATE_COMPLETE:
        outcome.exit_with(outcome.FAILED)


@package.command(short_help="Wait for a package, then save and verify it.")
@click.argument("package_id")
@options.output_option()
@options.with_client
def download(client: Client, package_id: str, output: Path) -> None:
    """Wait for a package, then save and verify it. In a folder, it gets its own name."""
    job = client.packages.get(package_id)
    _download(client, job, output / Path(job.file_name).name if output.is_dir() else output)


@package.command()
@click.argument("package_id")
@options.with_client
def link(client: Client, package_id: str) -> None:
    """Print a short-lived link to a package's file."""
    print_link(client.packages.link(package_id))


@package.command()
@click.argument("package_id")
@options.with_client
def cancel(client: Client, package_id: str) -> None:
    """Stop building a package."""
    say(f"Package {package_id} is {enum_word(client.packages.cancel(package_id))}.")


@package.command()
@click.argument("package_id")
@options.with_client
def retry(client: Client, package_id: str) -> None:
    """Build a failed package again, or requeue a dead letter."""
    say(f"Package {package_id} is {enum_word(client.packages.retry(package_id))}.")


@package.command()
@click.argument("package_id")
@options.with_client
def delete(client: Client, package_id: str) -> None:
    """Delete a package that has ended, and its file."""
    client.packages.delete(package_id)
    say(f"Deleted package {package_id}.")


def _download(client: Client, job: v1.Package, output: Path) -> None:
    with resumable_meter(output) as show_progress:
        saved = client.packages.save(job, output=output, on_progress=show_progress)
        # Saving has checked the size and the SHA-256. Only a ZIP of tasks has a report as well.
        has_report = job.type == v1.PACKAGE_TYPE_TASKS
        report = verify(output, on_progress=show_progress) if has_report else None
    if report is None:
        outcome.print_saved(output, saved)
        if job.HasField("extract"):
            outcome.print_extract(client.packages.get(job.id).extract)
        return
    outcome.print_report(output, report, complete=report.complete)
    outcome.exit_with(outcome.COMPLETE if report.complete else outcome.PARTIAL)
