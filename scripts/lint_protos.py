"""Run `buf lint`, and `buf breaking` against the release that pyproject.toml records.

The only argument, which is optional, is the root of another checkout.
"""

import asyncio
import io
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

from google.api import annotations_pb2

from datadownload_services.local import conda


def add_google_api(root: Path) -> None:
    """Put the imported protos where buf.yaml expects them."""
    folder = root / "build/googleapis/google/api"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for proto in Path(annotations_pb2.__file__).parent.glob("*.proto"):
        shutil.copy(proto, folder)


def check_out(root: Path, commit: str, folder: Path) -> None:
    command = ["git", "archive", "--format=zip", commit, "buf.yaml", "protos"]
    archive = subprocess.run(command, cwd=root, stdout=subprocess.PIPE)
    if archive.returncode:
        sys.exit(f"cannot read the released commit {commit}: if the clone is shallow, fetch it")
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(folder)
    add_google_api(folder)


def main(root: Path) -> int:
    add_google_api(root)
    buf = asyncio.run(conda.tool(conda.BUF))
    if failed := subprocess.run([buf, "lint", "protos"], cwd=root).returncode:
        return failed
    project = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))
    commit = project["tool"]["lint-protos"]["released-commit"]
    if not commit:
        print("No release is recorded in pyproject.toml, so `buf breaking` was not run.")
        return 0
    with tempfile.TemporaryDirectory() as released:
        check_out(root, commit, Path(released))
        against = ["--against", Path(released, "protos")]
        return subprocess.run([buf, "breaking", "protos", *against], cwd=root).returncode


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parent.parent))
