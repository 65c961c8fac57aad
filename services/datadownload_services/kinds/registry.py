"""The kinds that the product knows. To add one, write its module and list it here."""

import dataclasses
from collections.abc import Iterable, Iterator

from datadownload.errors import InvalidArgument
from datadownload_services.kinds import (
    alarm_snapshot,
    ems_log,
    event_alarm,
    fault_record,
    mqtt_log,
    power_flow,
    update_log,
)
from datadownload_services.kinds.kind import Kind
from datadownload_services.runtime.settings import KindSettings, Settings, StartupError


class Kinds:
    def __init__(self, kinds: Iterable[Kind]) -> None:
        self._by_name = {kind.name: kind for kind in kinds}

    def __iter__(self) -> Iterator[Kind]:
        return iter(self._by_name.values())

    def get(self, name: str, field: str = "kind") -> Kind:
        if name not in self._by_name:
            known = ", ".join(self._by_name)
            raise InvalidArgument.of(field, f"{name[:60]!r} is not a kind; choose from {known}")
        return self._by_name[name]


def load_kinds(settings: Settings) -> Kinds:
    kinds = [
        power_flow.KIND,
        mqtt_log.KIND,
        event_alarm.KIND,
        update_log.kind_showing(settings.documents.update_log_zone),
        alarm_snapshot.KIND,
        ems_log.KIND,
        fault_record.KIND,
    ]
    if unknown := settings.kinds.keys() - {kind.name for kind in kinds}:
        raise StartupError(f"bad setting kinds.{min(unknown)}: there is no such kind")
    return Kinds(_configured(kind, settings) for kind in kinds)


def _configured(kind: Kind, settings: Settings) -> Kind:
    chosen = settings.kinds.get(kind.name, KindSettings())
    return dataclasses.replace(
        kind,
        source=chosen.source or settings.source,
        freeze_after_days=chosen.freeze_after_days,
        restricted=chosen.restricted,
    )
