"""The releases that today's code must upgrade from, and their own code, out of git."""

import io
import os
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]

_FOLDERS = ("clients", "services", "gateway")
_WHERE = """
from importlib.util import find_spec
for name in ("datadownload.v1", "datadownload_services", "datadownload_gateway"):
    print(find_spec(name).origin)
"""


@dataclass(frozen=True)
class Release:
    commit: str
    # It freezes whatever the upstream says, so its stores may hold days that are wrong.
    trusts_any_reply: bool = False


# Oldest first.
RELEASES = [
    Release("45e6b53ab7725de9eae74025ba4169579ae1f7b0", trusts_any_reply=True),
]


def check_out(release, folder):
    command = ["git", "archive", "--format=zip", release.commit, "protos", "scripts", *_FOLDERS]
    archive = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE)
    assert not archive.returncode, f"cannot read {release.commit}: fetch it if the clone is shallow"
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(folder)
    subprocess.run([sys.executable, folder / "scripts/generate_stubs.py"], check=True)
    return folder


def python_path(code):
    return os.pathsep.join(str(code / name) for name in _FOLDERS)


def code_run_by(pid):
    """The checkouts from which a process and its children import the product."""
    checkouts, parent = set(), psutil.Process(pid)
    for process in (parent, *parent.children()):
        if "datadownload_services" in process.cmdline():
            found = subprocess.check_output(
                [process.cmdline()[0], "-c", _WHERE],
                env=process.environ(),
                cwd=process.cwd(),
                text=True,
            )
            checkouts |= {_checkout_of(Path(file)) for file in found.splitlines()}
    return checkouts


def _checkout_of(file):
    return next(folder.parent for folder in file.parents if folder.name in _FOLDERS)
