"""The `datadownload-server` command.

Each command imports what it needs itself, since a client-only install has this command too.
"""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from datadownload.connection import default_data_dir
from datadownload.errors import DataDownloadError

_config_option = click.option(
    "--config",
    "config_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A TOML file of settings. DATADOWNLOAD_* variables override it.",
)


@contextmanager
def _one_line_errors() -> Iterator[None]:
    if os.name != "posix":
        raise click.ClickException("the servers run on Linux and macOS; on Windows, use WSL")
    try:
        from datadownload_services.runtime.settings import StartupError

        try:
            yield
        except (StartupError, DataDownloadError) as error:
            raise click.ClickException(" ".join(str(error).split())) from None
    except ModuleNotFoundError as error:
        raise click.ClickException(
            f"the servers are not installed ({error}): install datadownload with its [server] extra"
        ) from None


@click.group()
@click.version_option(package_name="datadownload")
def main() -> None:
    """Run DataDownload's servers."""


@main.command()
@click.option(
    "--data-dir",
    type=click.Path(path_type=Path),
    envvar="DATADOWNLOAD_DATA_DIR",
    default=default_data_dir,
    help="Holds the stores' data, the logs and connection.json. By default "
    "DATADOWNLOAD_DATA_DIR, else the user's data folder, where the client looks too.",
)
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    help="The gateway's port. By default the last one used, else 8080, else any that is free.",
)
@_config_option
@click.option("--demo", is_flag=True, help="Serve a simulated fleet.")
@click.option("--source-url", metavar="URL", help="The base URL of your upstream.")
@click.option("--split", is_flag=True, help="Run each service in a process of its own.")
def up(
    data_dir: Path,
    port: int | None,
    config_file: Path | None,
    demo: bool,
    source_url: str | None,
    split: bool,
) -> None:
    """Run everything on this machine, until Ctrl-C.

    Each store that the settings do not name is installed from conda-forge and run too.
    """
    if demo and source_url is not None:
        raise click.UsageError("pass either --demo or --source-url, not both")
    with _one_line_errors():
        from datadownload_services.local import foreground
        from datadownload_services.local.stack import StackOptions

        options = StackOptions(data_dir, port, config_file, demo, source_url, split)
        foreground.run_until_signalled(foreground.up(options))


@main.command()
@click.argument("names", metavar="ROLE...", nargs=-1, required=True)
@_config_option
def serve(names: tuple[str, ...], config_file: Path | None) -> None:
    """Run chosen roles in one process, against the stores in the settings.

    \b
    services  account, document, file-request, task, package
    workers   plan-worker, fetch-worker, package-worker
    all       the services, the workers and gateway
    """
    with _one_line_errors():
        from datadownload_services import roles
        from datadownload_services.runtime.settings import load_settings

        groups = {
            "all": roles.ROLES,
            "services": roles.SERVICE_ROLES,
            "workers": roles.WORKER_ROLES,
            **{role: (role,) for role in roles.ROLES},
        }
        if unknown := [name for name in names if name not in groups]:
            raise click.UsageError(f"no role is called {unknown[0]}: use {', '.join(groups)}")
        chosen = {role for name in names for role in groups[name]}
        roles.run(load_settings(config_file), [role for role in roles.ROLES if role in chosen])


@main.command()
@_config_option
def admin_token(config_file: Path | None) -> None:
    """Print a new token for the user "admin".

    The settings must give the signing secret and the address of a running account service.
    """
    with _one_line_errors():
        from datadownload_services import roles
        from datadownload_services.runtime.settings import load_settings

        click.echo(asyncio.run(roles.issue_admin_token(load_settings(config_file))))


@main.command()
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    default="demo.zip",
    show_default=True,
    help="Where to write the ZIP.",
)
def demo(output: Path) -> None:
    """Run one task through a temporary stack, twice, and exit."""
    with _one_line_errors():
        from datadownload_services.local import foreground, tour

        if not foreground.run_until_signalled(tour.run(output)):
            raise click.Abort
