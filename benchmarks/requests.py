"""From a request to a ZIP on disk, beside the scripts, at two sizes."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from statistics import median

from benchmarks import scripts
from benchmarks.product import running_product
from benchmarks.results import Result
from benchmarks.usage import Usage, measuring
from benchmarks.work import Work

_SITES, _DAYS = 6, 10


@dataclass(frozen=True)
class _Round:
    plain: float
    tuned: float
    first: float
    repeat: float
    first_usage: Usage
    repeat_usage: Usage


async def measure(upstream: str) -> AsyncIterator[Result]:
    # This warms the upstream, for every zone and day.
    await asyncio.to_thread(scripts.tuned, upstream, Work.new(4 * _SITES, _DAYS))
    small = await _rounds(upstream, _SITES, 3)
    for result in _ratios("", small):
        yield result
    large = await _rounds(upstream, 10 * _SITES, 1)
    for result in _ratios("Ten times: ", large):
        yield result
    yield Result("Ten times the work: time", large.first / small.first, "×", at_most=10.5)
    before, after = small.first_usage, large.first_usage
    yield Result(
        "Ten times the work: peak memory",
        max(peak / before.peaks[name] for name, peak in after.peaks.items()),
        "×",
        at_most=1.5,
        detail=f"of the process that grew most\n{before.memory}\n{after.memory}",
    )


async def _rounds(upstream: str, sites: int, count: int) -> _Round:
    """The median times, with the usage of the first round."""
    rounds = []
    async with running_product(upstream) as product:
        for _ in range(count):
            work = Work.new(sites, _DAYS)
            plain = await asyncio.to_thread(scripts.plain, upstream, work)
            tuned = await asyncio.to_thread(scripts.tuned, upstream, work)
            with measuring(product) as first_usage:
                first = await product.download(work)
            with measuring(product) as repeat_usage:
                repeat = await product.download(work)
            rounds.append(_Round(plain, tuned, first, repeat, first_usage, repeat_usage))
    return _Round(
        plain=median(one.plain for one in rounds),
        tuned=median(one.tuned for one in rounds),
        first=median(one.first for one in rounds),
        repeat=median(one.repeat for one in rounds),
        first_usage=rounds[0].first_usage,
        repeat_usage=rounds[0].repeat_usage,
    )


def _ratios(label: str, times: _Round) -> list[Result]:
    plain, tuned, first, repeat = times.plain, times.tuned, times.first, times.repeat
    return [
        Result(
            f"{label}First request, against the plain script",
            plain / first,
            "×",
            at_least=4,
            detail=f"{first:.2f} s against {plain:.2f} s\n{times.first_usage.cpu}",
        ),
        Result(
            f"{label}First request, against the tuned script",
            tuned / first,
            "×",
            at_least=0.5,
            detail=f"{first:.2f} s against {tuned:.2f} s",
        ),
        Result(
            f"{label}Repeat, against the plain script",
            plain / repeat,
            "×",
            at_least=20,
            detail=f"{repeat:.2f} s\n{times.repeat_usage.cpu}",
        ),
        Result(f"{label}Repeat, against the tuned script", tuned / repeat, "×", at_least=3.5),
    ]
