"""A measure beside its target."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""

    def __str__(self) -> str:
        verdict = ""
        if self.at_least is not None:
            verdict = f"{_met(self.value >= self.at_least)}: at least {self.at_least:,.5g}"
        elif self.at_most is not None:
            verdict = f"{_met(self.value <= self.at_most)}: at most {self.at_most:,.5g}"
        value = f"{self.value:,.{0 if self.value >= 100 else 2}f}"
        lines = [f"{self.name:<52}{value:>9} {self.unit:<8}{verdict}", *self.detail.splitlines()]
        return "\n    ".join(lines)


# Takes the upstream's URL.
Measure = Callable[[str], AsyncIterator[Result]]


def _met(met: bool) -> str:
    return "met" if met else "MISSED"
