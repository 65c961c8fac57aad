"""Install packages into a virtual environment, with uv where it can be had and otherwise with pip.

The arguments are its folder, and then those of `pip install`.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, capture_output=True).returncode == 0


def add_pip(python: Path) -> None:
    # Debian and Ubuntu put ensurepip in a package of its own.
    if not (
        succeeds(python, "-m", "pip", "--version")
        or succeeds(python, "-m", "ensurepip")
        or succeeds(sys.executable, "-m", "pip", "--python", python, "install", "pip")
    ):
        package = f"python3.{sys.version_info.minor}-venv"
        sys.exit(f"{sys.executable} has no ensurepip: on Debian or Ubuntu, install {package}")


def find_uv(folder: Path) -> str | None:
    own = folder / "uv"
    if found := shutil.which("uv") or shutil.which("uv", path=own / "bin"):
        return found
    python = Path(sys.executable)
    if not importlib.util.find_spec("pip"):
        add_pip(python := folder / "bin/python")
    succeeds(python, "-m", "pip", "install", "--target", own, "uv")
    return shutil.which("uv", path=own / "bin")


def main(folder: Path, requirements: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"{sys.executable} is older than Python 3.11: run `make PYTHON=/path/to/python`")
    python = folder / "bin/python"
    if not python.exists():
        venv.create(folder, symlinks=True)
    print(f"Installing the Python packages into {folder}", flush=True)
    # make builds the web app itself, for the targets that use it.
    os.environ["SKIP_WEB_APP"] = "1"
    if uv := find_uv(folder):
        again = ["--reinstall-package", "datadownload"]
        if succeeds(uv, "pip", "install", "--python", python, *again, *requirements):
            return 0
        # uv does not read pip's configuration, which may name the only index within reach.
    add_pip(python)
    return subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements]).returncode


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
