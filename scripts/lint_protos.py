"""Run `buf lint`, with the imported google/api protos where buf.yaml expects them."""

import asyncio
import shutil
import subprocess
import sys
from pathlib import Path

from google.api import annotations_pb2

from datadownload_services.local import conda

ROOT = Path(__file__).resolve().parent.parent
GOOGLE_API = ROOT / "build/googleapis/google/api"


def main() -> int:
    shutil.rmtree(GOOGLE_API, ignore_errors=True)
    GOOGLE_API.mkdir(parents=True)
    for proto in Path(annotations_pb2.__file__).parent.glob("*.proto"):
        shutil.copy(proto, GOOGLE_API)
    buf = asyncio.run(conda.tool(conda.BUF))
    return subprocess.run([buf, "lint", "protos"], cwd=ROOT).returncode


if __name__ == "__main__":
    sys.exit(main())
