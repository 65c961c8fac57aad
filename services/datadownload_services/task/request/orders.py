"""What a task asks for, checked and with nothing left implied."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from datadownload import v1
from datadownload.errors import InvalidArgument, PermissionDenied
from datadownload_services.kinds.days import parse_date, today_in
from datadownload_services.kinds.kind import Kind
from datadownload_services.kinds.registry import Kinds
from datadownload_services.runtime.lengths import check_length
from datadownload_services.runtime.reach import reaches_kind
from datadownload_services.sources.registry import Sources
from datadownload_services.task.records import Problem, Refresh, Task
from datadownload_services.task.request.serials import check_name

Value = TypeVar("Value")

MAX_DAYS = 600
MAX_DESCRIPTION = 2000
# Of the subtypes, and of the devTypes, of one kind.
MAX_CHOICES = 100


@dataclass(frozen=True)
class Choice:
    kind: Kind
    source: v1.SourceIdentity
    sub_types: Sequence[str]
    dev_types: Sequence[int]
    supported_dev_types: Sequence[int]
    # The placeholders of the sites' attributes that its mapping uses.
    attributes: Sequence[str]
    days_per_request: int


@dataclass(frozen=True)
class Order:
    start_date: str
    end_date: str
    up_to_today: bool
    choices: Sequence[Choice]
    refresh: Refresh

    @property
    def has_days(self) -> bool:
        return any(choice.kind.daily for choice in self.choices)

    @property
    def only_days(self) -> bool:
        return all(choice.kind.daily for choice in self.choices)

    @property
    def attributes(self) -> set[str]:
        return {name for choice in self.choices for name in choice.attributes}

    @property
    def day_count(self) -> int:
        first, last = parse_date(self.start_date, "startDate"), parse_date(self.end_date, "endDate")
        return (last - first).days + 1

    @property
    def items_a_site(self) -> int:
        """With one device of each type, since the site has yet to be looked up."""
        return sum(
            (self.day_count if choice.kind.daily else 1)
            * (len(choice.sub_types) or 1)
            * (len(choice.dev_types) or 1)
            for choice in self.choices
        )

    def future_at(self, site: v1.PlanSite, now: datetime) -> str:
        """Why the site cannot have the end date, if it cannot."""
        zones = [site.zone.name, *(["UTC"] if site.terminal else [])]
        today = min(today_in(zone, now) for zone in zones).isoformat()
        if not self.has_days or self.up_to_today or self.end_date <= today:
            return ""
        return f"end date {self.end_date} is in the future at {site.serial}, where it is {today}"

    def has_begun_at(self, site: v1.PlanSite, now: datetime) -> bool:
        zones = [site.zone.name, *(["UTC"] if site.terminal else [])]
        today = max(today_in(zone, now) for zone in zones).isoformat()
        return not self.has_days or self.start_date <= today

    @property
    def only_future(self) -> str:
        """The error of a task whose first day has begun at none of its sites."""
        return f"start date {self.start_date} is in the future at every site"

    def plan_request(
        self, sites: Iterable[v1.PlanSite], now: datetime, *, with_days: bool
    ) -> v1.PlanRequest:
        request = v1.PlanRequest(sites=sites, start_date=self.start_date)
        if with_days and self.has_days:
            for site in request.sites:
                site.end_date = min(self.end_date, today_in(site.zone.name, now).isoformat())
                site.terminal_end_date = min(self.end_date, today_in("UTC", now).isoformat())
        for choice in self.choices:
            selection = v1.Selection(
                kind=choice.kind.name,
                sub_types=choice.sub_types,
                dev_types=[t for t in choice.dev_types if t in choice.supported_dev_types],
            )
            request.selections.add(
                selection=selection,
                source=choice.source,
                attributes=choice.attributes,
                days_together=choice.days_per_request,
            )
        return request

    def unsupported(self, site: v1.PlanSite) -> list[tuple[v1.Unit, Problem]]:
        """One failure for each devType that the source cannot serve."""
        return [
            (
                v1.Unit(site=site.serial, kind=choice.kind.name, dev_type=dev_type),
                Problem(
                    "unsupported_dev_type",
                    "plan",
                    f"the source has no {choice.kind.name} for devType {dev_type}",
                ),
            )
            for choice in self.choices
            for dev_type in choice.dev_types
            if dev_type not in choice.supported_dev_types and not site.no_site
        ]


class Orders:
    def __init__(self, kinds: Kinds, sources: Sources, served: Mapping[str, v1.ServedKind]) -> None:
        self._served = served
        self._kinds = kinds
        self._sources = sources

    def of_request(
        self, request: v1.CreateTaskRequest, user: v1.User, most_days: int = MAX_DAYS
    ) -> Order:
        if not request.selections:
            raise InvalidArgument.of("selections", "name at least one kind").because("MISSING")
        sub_types: dict[str, list[str]] = {}
        dev_types: dict[str, list[int]] = {}
        for number, selection in enumerate(request.selections):
            field = f"selections[{number}]"
            kind = self._kinds.get(selection.kind, f"{field}.kind")
            if not reaches_kind(user, kind.name):
                raise PermissionDenied(kind.refusal(user, v1.Unit()), reason="NARROWED")
            _merge(sub_types.setdefault(kind.name, []), _sub_types(kind, selection, field), field)
            chosen = self._dev_types(kind, selection, field)
            _merge(dev_types.setdefault(kind.name, []), chosen, field)
        choices = [self._choice(name, sub_types[name], dev_types[name]) for name in sub_types]
        refresh = Refresh.ALL if request.refresh else Refresh.NONE
        order = Order(request.start_date, request.end_date, request.up_to_today, choices, refresh)
        if order.has_days:
            _check_dates(order, most_days)
        else:
            check_name(order.start_date, "startDate")
            check_name(order.end_date, "endDate")
        return order

    def of_task(self, task: Task) -> Order:
        choices = [
            self._choice(each.kind, each.sub_types, each.dev_types) for each in task.selections
        ]
        return Order(task.start_date, task.end_date, task.up_to_today, choices, task.refresh)

    def has_days(self, task: Task) -> bool:
        """Also for a task whose kinds are no longer offered."""
        names = (selection.kind for selection in task.selections)
        return any(name not in self._kinds or self._kinds.get(name).daily for name in names)

    def _choice(self, kind: str, sub_types: Sequence[str], dev_types: Sequence[int]) -> Choice:
        source = self._sources.of(self._kinds.get(kind))
        return Choice(
            self._kinds.get(kind),
            self._served[kind].source,
            sub_types,
            dev_types,
            source.dev_types,
            source.attributes.get(kind, ()),
            source.days_per_request.get(kind, 1),
        )

    def _dev_types(self, kind: Kind, selection: v1.Selection, field: str) -> Sequence[int]:
        if kind.per_device:
            return selection.dev_types or self._sources.of(kind).dev_types
        if selection.dev_types:
            raise InvalidArgument.of(f"{field}.devTypes", f"{kind.name} is not fetched per device")
        return []


def is_in_service(site: v1.PlanSite, date: str) -> bool:
    return not date or site.since <= date <= (site.until or date)


def check_description(description: str) -> str:
    return check_length("description", description, MAX_DESCRIPTION)


def _sub_types(kind: Kind, selection: v1.Selection, field: str) -> Sequence[str]:
    field += ".subTypes"
    chosen = [check_name(name.strip(), field) for name in selection.sub_types if name.strip()]
    if not kind.sub_type_name:
        if chosen:
            raise InvalidArgument.of(field, f"{kind.name} has no subtypes")
    elif not kind.sub_types:
        if not chosen:
            raise InvalidArgument.of(
                field, f"{kind.name} needs at least one {kind.sub_type_name}"
            ).because("MISSING")
    elif unknown := [name for name in chosen if name not in kind.sub_types]:
        known = ", ".join(kind.sub_types)
        raise InvalidArgument.of(
            field, f"{unknown[0]!r} is not a {kind.sub_type_name}; choose from {known}"
        )
    return chosen or kind.sub_types


def _merge(chosen: list[Value], more: Iterable[Value], field: str) -> None:
    chosen[:] = dict.fromkeys([*chosen, *more])
    if len(chosen) > MAX_CHOICES:
        raise InvalidArgument.of(
            field, f"a kind takes at most {MAX_CHOICES} subtypes or devTypes"
        ).because("TOO_MANY", most=MAX_CHOICES)


def _check_dates(order: Order, most_days: int) -> None:
    if (days := order.day_count) < 1:
        raise InvalidArgument.of(
            "endDate", f"{order.end_date} is before the start date, {order.start_date}"
        ).because("END_BEFORE_START")
    if days > most_days:
        what = "a task" if most_days == MAX_DAYS else "a call"
        raise InvalidArgument.of(
            "endDate", f"{what} spans at most {most_days:,} days, not {days:,}"
        ).because("TOO_MANY_DAYS", most=most_days)
