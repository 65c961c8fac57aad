"""A clock that runs with real time and can be moved.

`clock.set(instant)`, `clock.advance(days=3)` and `clock.reset()`. Moving it changes what the
services take for now: days, freezing, expiry and claims. Leases in Redis and signed tokens keep
real time.
"""

from datetime import UTC, datetime, timedelta

from datadownload_services.runtime.clock import as_stored


class ShiftableClock:
    def __init__(self):
        self.reset()

    def __call__(self):
        return as_stored(datetime.now(UTC) + self._offset)

    def set(self, instant):
        """`instant` is an aware datetime, or ISO text such as `2025-03-01T12:00Z`."""
        if isinstance(instant, str):
            instant = datetime.fromisoformat(instant)
        self._offset = instant - datetime.now(UTC)

    def advance(self, **duration):
        self._offset += timedelta(**duration)

    def reset(self):
        self._offset = timedelta()
