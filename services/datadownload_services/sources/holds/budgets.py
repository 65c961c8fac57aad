"""The requests that a source may get in a day and in a month, as pure rules."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from datadownload_services.kinds.days import LocalDay
from datadownload_services.sources.source import SourceSettings

# Requests by period, such as "2026-06-01" and "2026-06".
Spent = Mapping[str, int]


@dataclass(frozen=True)
class Budget:
    name: str
    period: str
    limit: int
    reserve: int
    used: int
    ends_at: datetime

    def left(self, *, small: bool) -> int:
        return max(self.limit - self.used - (0 if small else self.reserve), 0)


def budgets_on(day: date, settings: SourceSettings, spent: Spent) -> Iterator[Budget]:
    def budget(name: str, limit: int, period: str, following: date) -> Budget:
        reserve = math.floor(round(limit * settings.quota_reserve, 6))
        ends_at = LocalDay(following, settings.quota_zone).start
        return Budget(name, period, limit, reserve, spent.get(period, 0), ends_at)

    if daily := settings.max_requests_per_day:
        yield budget("day", daily, f"{day:%Y-%m-%d}", day + timedelta(1))
    if monthly := settings.max_requests_per_month:
        next_month = (day.replace(day=1) + timedelta(31)).replace(day=1)
        yield budget("month", monthly, f"{day:%Y-%m}", next_month)


def budgets_at(now: datetime, settings: SourceSettings, spent: Spent) -> list[Budget]:
    return list(budgets_on(now.astimezone(settings.quota_zone).date(), settings, spent))


def next_period(now: datetime, settings: SourceSettings) -> datetime:
    """For a quota that the upstream says is spent: of the shortest budget, or else the next day."""
    today = LocalDay(now.astimezone(settings.quota_zone).date(), settings.quota_zone)
    return min((budget.ends_at for budget in budgets_at(now, settings, {})), default=today.end)


def day_of_last(
    requests: int, start: datetime, settings: SourceSettings, spent: Spent, *, small: bool
) -> date | None:
    """When that many requests will have been made. None if the source has no budget."""
    day, spent = start.astimezone(settings.quota_zone).date(), dict(spent)
    while budgets := list(budgets_on(day, settings, spent)):
        made = min(budget.left(small=small) for budget in budgets)
        requests -= made
        # Beyond a century, only the order of magnitude is of interest.
        if requests <= 0 or day.year > start.year + 100:
            return day
        spent = {budget.period: budget.used + made for budget in budgets}
        day += timedelta(1)
    return None
