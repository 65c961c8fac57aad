"""Which task of USER_AI last asked for each unit.

A task is a rectangle of sites by days, and its reservations say which units of that are its own.
They are written with the task, so they hold before it is planned. A record has the days of one
site, kind, subtype and devType, so requests that overlap write to the same record and conflict.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from datadownload import v1
from datadownload_services.runtime import logical_paths

# Stands for a site's devices while the upstream has not named them.
ANY_DEVICE = ""


class Reservation(NamedTuple):
    task_id: str
    requested_at: datetime
    # The last task before that one in which the unit failed.
    failed_task_id: str


def day_number(text: str) -> int:
    """0 for a kind without days."""
    return date.fromisoformat(text).toordinal() if text else 0


def book_id(unit: v1.Unit) -> str:
    return logical_paths.join(unit.site, unit.kind, unit.sub_type, str(unit.dev_type))


@dataclass(frozen=True)
class Days:
    """A run of days that share a reservation."""

    device: str
    first: int
    last: int
    reservation: Reservation


class Book:
    """One record, opened at some days."""

    def __init__(self, id_: str, runs: Iterable[Days], days: range) -> None:
        self.id = id_
        self._by_device = defaultdict[str, dict[int, Reservation]](dict)
        self._other_runs: list[Days] = []
        for run in runs:
            inside = range(max(run.first, days.start), min(run.last + 1, days.stop))
            self._by_device[run.device] |= dict.fromkeys(inside, run.reservation)
            if run.first < days.start:
                self._other_runs.append(replace(run, last=min(run.last, days.start - 1)))
            if run.last >= days.stop:
                self._other_runs.append(replace(run, first=max(run.first, days.stop)))

    def latest(self, device: str, day: int) -> Reservation | None:
        found = None
        for name, days in self._by_device.items():
            if (device in (name, ANY_DEVICE) or name == ANY_DEVICE) and day in days:
                found = max(found, days[day]) if found else days[day]
        return found

    def is_for(self, task_id: str, device: str, day: int) -> bool:
        held = (self._by_device.get(name, {}).get(day) for name in (device, ANY_DEVICE))
        return any(reservation and reservation.task_id == task_id for reservation in held)

    def reserve(self, device: str, day: int, reservation: Reservation) -> None:
        self._by_device[device][day] = reservation

    def runs(self) -> Iterator[Days]:
        yield from self._other_runs
        for device, days in self._by_device.items():
            # Along a run, a day's number and its place rise together.
            places = enumerate(sorted(days.items()))
            keyed = (((day - place, reservation), day) for place, (day, reservation) in places)
            for (_, reservation), run in groupby(keyed, itemgetter(0)):
                numbers = [day for _, day in run]
                yield Days(device, numbers[0], numbers[-1], reservation)
