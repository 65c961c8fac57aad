"""How long to wait before the next attempt. Clients and servers all use this one rule."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass

# Beyond this many steps every wait is at its longest, and the power would overflow.
_MOST_STEPS = 64


@dataclass(frozen=True)
class Backoff:
    """In seconds."""

    first: float
    longest: float = math.inf
    factor: float = 2
    # Each wait is multiplied by a random number from this range, so that those who failed together
    # do not all come back together.
    jitter: tuple[float, float] = (1, 1)

    def delay(self, earlier_waits: int) -> float:
        grown = self.first * self.factor ** min(earlier_waits, _MOST_STEPS)
        return min(grown, self.longest) * random.uniform(*self.jitter)

    def delays(self, count: int) -> Iterator[float]:
        return map(self.delay, range(count))
