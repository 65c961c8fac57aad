"""Runs the local stack in a terminal, until a signal asks it to stop."""

import asyncio
import shlex
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from datadownload.connection import default_data_dir
from datadownload_gateway import web_app
from datadownload_services.local.stack import Stack, StackOptions, running_stack


async def up(options: StackOptions) -> None:
    async with running_stack(options) as stack:
        print(_welcome(stack), flush=True)
        await asyncio.Event().wait()


def _welcome(stack: Stack) -> str:
    data_dir = stack.connection_file.parent
    last_day = datetime.now(UTC).date() - timedelta(days=1)
    sites = "DEMO-BERLIN DEMO-SYDNEY" if stack.demo_url else "SITE"
    # The environment that holds this command need not be on PATH.
    client = shlex.quote(str(Path(sys.executable).with_name("datadownload")))
    lines = [
        f"DataDownload is ready at {stack.url} (gRPC at {stack.grpc}).",
        *(["Its data is simulated."] if stack.demo_url else []),
        "",
        *_web_lines(stack),
        "",
        f"The admin's token is in {stack.connection_file}, where the client finds it:",
        "",
    ]
    if data_dir != default_data_dir():
        lines.append(f"  export DATADOWNLOAD_DATA_DIR={shlex.quote(str(data_dir))}")
    week = f"get {sites} --from {last_day - timedelta(days=6)} --to {last_day}"
    example = f"{week} --kind {stack.first_kind} -o week.zip" if stack.first_kind else "--help"
    lines += [
        f"  {client} {example}",
        "",
        *([f"Prometheus's targets are in {stack.targets_file}."] if stack.targets_file else []),
        f"Logs are in {data_dir / 'logs'}. Press Ctrl-C to stop.",
    ]
    return "\n".join(lines)


def _web_lines(stack: Stack) -> list[str]:
    if not web_app.is_built():
        return [f"Warning: {web_app.NOT_BUILT}."]
    return [
        "This link signs you in to the web app as admin. It works once, within an hour:",
        web_app.sign_in_link(stack.url, stack.sign_in_code),
    ]
