"""What a task asks for, and the items and files that must come of it."""

import datetime
from dataclasses import dataclass

from tests.chaos.upstream import RECORDINGS, Unit

UNKNOWN_SITE = "NO-SUCH-SITE"
_SUB_TYPES = {"mqtt-log": "203", "ems-log": "EmsRunLog"}


@dataclass(frozen=True)
class Order:
    sites: tuple
    kinds: tuple
    last_day: datetime.date
    days: int = 1
    refresh: bool = False

    def arguments(self):
        return {
            "sites": self.sites,
            "kinds": [f"{k}:{_SUB_TYPES[k]}" if k in _SUB_TYPES else k for k in self.kinds],
            "start_date": self._dates()[-1],
            "end_date": self._dates()[0],
            "refresh": self.refresh,
        }

    def units(self, site):
        return [
            Unit(site, kind, date, _SUB_TYPES.get(kind, ""))
            for kind in self.kinds
            for date in ([""] if kind == "update-log" else self._dates())
        ]

    def _dates(self):
        return [str(self.last_day - datetime.timedelta(days=n)) for n in range(self.days)]


def files_of(unit):
    if unit.kind == "fault-record":
        return [unit._replace(recording=name) for name in RECORDINGS]
    return [unit]


def open_day():
    """A day that has begun, and has not frozen, from 12 hours west of UTC to 9 hours east."""
    return (datetime.datetime.now(datetime.UTC) - datetime.timedelta(hours=12)).date()


def past_day(number=0):
    return datetime.date(2020, 1, 10) + datetime.timedelta(days=number)
