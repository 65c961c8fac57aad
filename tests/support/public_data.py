"""Public files that are too large, or not ours, to keep in the repository."""

import os
from pathlib import Path

import pytest

_FOLDER = Path(os.environ.get("PUBLIC_TEST_DATA") or Path(__file__).parents[3] / "shared/data")


def public_file(name):
    if not (_FOLDER / name).is_file():
        pytest.skip(f"the public file {name} is absent; PUBLIC_TEST_DATA names its folder")
    return _FOLDER / name
