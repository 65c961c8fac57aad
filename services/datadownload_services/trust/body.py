"""Takes all of a structured body's tables through the rules."""

from collections.abc import Mapping
from dataclasses import dataclass

from datadownload import v1
from datadownload_services.kinds.days import LocalDay, tzinfo_of
from datadownload_services.kinds.kind import Kind
from datadownload_services.trust.columns import Columns
from datadownload_services.trust.rows import Judged, judge, placed


@dataclass(frozen=True)
class JudgedBody:
    # By the BodyPart field of their batches.
    tables: Mapping[str, Judged]
    facts: v1.Facts
    # Those that are kept.
    row_count: int


class RowsCheck:
    def __init__(self, kind: Kind, unit: v1.Unit, rules: v1.DayRules) -> None:
        self._kind, self._unit, self._rules = kind, unit, rules
        zone = tzinfo_of(unit.zone.name)
        self.columns = {table.part: Columns(table, zone, rules.key) for table in kind.tables}

    def finish(self) -> JudgedBody:
        """Raises Refusal."""
        tables, facts, row_count = {}, v1.Facts(), 0
        for part, columns in self.columns.items():
            if self._kind.daily and columns.table.counted:
                judged = judge(columns, self._kind, LocalDay.of(self._unit), self._rules)
                facts = judged.facts
            else:
                judged = placed(columns)
            tables[part] = judged
            if columns.table.counted:
                row_count += columns.count if judged.kept is None else judged.kept.true_count
        return JudgedBody(tables, facts, row_count)
