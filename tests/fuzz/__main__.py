"""Fuzzes the GNSS parser, and times it on the bytes that are worst for it."""

import random
import time
from datetime import UTC, datetime

import click

from datadownload_services.telemetry.gnss.events import MAX_PAYLOAD, parse
from tests.fuzz.payloads import HOSTILE, check

# Sixteen times the bytes may take this many times as long for each. Quadratic work would take 16.
_MAX_GROWTH = 3


@click.command(help=__doc__)
@click.option("--seconds", default=120, show_default=True)
@click.option("--seed", type=int, help="The first of the seeds.  [default: random]")
def main(seconds, seed):
    for pattern in HOSTILE:
        small, large = (_seconds_a_megabyte(pattern, MAX_PAYLOAD // part) for part in (16, 1))
        click.echo(f"{pattern[:12]!r:<40}{small:.2f} and {large:.2f} CPU s/MB at 256 KiB and 4 MiB")
        assert large < max(small, 0.01) * _MAX_GROWTH
    first = seed = random.randrange(10**12) if seed is None else seed
    size, coincidences, deadline = 0, 0, time.monotonic() + seconds
    try:
        while time.monotonic() < deadline:
            outcome = check(seed)
            size, seed = size + outcome.size, seed + 1
            coincidences += not outcome.is_exact
    finally:
        click.echo(f"Seeds from {first} up to {seed} passed: {size / 1e6:,.0f} MB.")
    click.echo(f"Noise passed a checksum by chance in {coincidences} of {seed - first:,}.")


def _seconds_a_megabyte(pattern, size):
    payload, began = pattern * (size // len(pattern)), time.process_time()
    parse(payload, datetime.now(UTC))
    return (time.process_time() - began) / len(payload) * 1e6


if __name__ == "__main__":
    main()
