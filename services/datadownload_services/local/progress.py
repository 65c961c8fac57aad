"""Tells the person at the terminal what the local stack is doing."""

import contextlib
import sys


def report(message: str) -> None:
    # A closed terminal or pipe must not get in the way of stopping the children.
    with contextlib.suppress(OSError):
        print(message, file=sys.stderr, flush=True)
