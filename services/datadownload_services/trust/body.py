"""Takes all of a structured body's tables through the rules."""

from collections.abc import Mapping
from dataclasses import dataclass

from datadownload import v1
from datadownload.errors import InvalidArgument
from datadownload_services.kinds.batches import unpack
from datadownload_services.kinds.days import LocalDay, tzinfo_of
from datadownload_services.kinds.kind import Kind
from datadownload_services.trust.columns import Columns
from datadownload_services.trust.rows import Judged, judge, placed


@dataclass(frozen=True)
class JudgedBody:
    # By their names.
    tables: Mapping[str, Judged]
    facts: v1.Facts
    # Those that are kept.
    row_count: int


class RowsCheck:
    def __init__(self, kind: Kind, unit: v1.Unit, rules: v1.DayRules) -> None:
        self._kind, self._unit, self._rules = kind, unit, rules
        zone = tzinfo_of(unit.zone.name)
        self.columns = {table.name: Columns(table, zone, rules.key) for table in kind.tables}

    def add(self, part: v1.BodyPart) -> None:
        if (columns := self.columns.get(part.rows.table)) is None:
            raise InvalidArgument.of("part", f"is not one that {self._kind.name} can store")
        columns.add(unpack(part.rows, columns.table.schema).columns, part.absent_columns)

    def finish(self) -> JudgedBody:
        """Raises Refusal."""
        tables, facts, row_count = {}, v1.Facts(), 0
        for name, columns in self.columns.items():
            if self._kind.daily and columns.table.counted:
                judged = judge(columns, self._kind, LocalDay.of(self._unit), self._rules)
                facts = judged.facts
            else:
                judged = placed(columns)
            tables[name] = judged
            if columns.table.counted:
                row_count += columns.count if judged.kept is None else judged.kept.true_count
        return JudgedBody(tables, facts, row_count)
