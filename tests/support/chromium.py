"""Finds the browser. CHROMIUM names the program, if it is not on PATH."""

import os
import shutil

import pytest

# The first starts a page in half the time.
_PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")


def skip_outside_ci(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def find_chromium():
    names = [os.environ["CHROMIUM"]] if "CHROMIUM" in os.environ else _PROGRAMS
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        skip_outside_ci("no Chromium was found: install it, or set CHROMIUM to its path")
    return program
