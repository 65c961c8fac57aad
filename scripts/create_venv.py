"""Create a virtual environment with pip in it, unless it exists, or say what is missing."""

import importlib.util
import subprocess
import sys
import venv
from pathlib import Path


def has_pip(python: Path) -> bool:
    command = [python, "-m", "pip", "--version"]
    return python.exists() and subprocess.run(command, capture_output=True).returncode == 0


def main(folder: Path) -> None:
    python = folder / "bin/python"
    if has_pip(python):
        return
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"{sys.executable} is older than Python 3.11: run `make PYTHON=/path/to/python`")
    # Debian and Ubuntu put ensurepip in a package of its own.
    has_ensurepip = importlib.util.find_spec("ensurepip") is not None
    venv.create(folder, symlinks=True, with_pip=has_ensurepip)
    if not has_ensurepip and importlib.util.find_spec("pip"):
        subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "-q", "pip"])
    if not has_pip(python):
        package = f"python3.{sys.version_info.minor}-venv"
        sys.exit(f"{sys.executable} has no ensurepip: on Debian or Ubuntu, install {package}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
