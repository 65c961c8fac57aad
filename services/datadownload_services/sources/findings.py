"""What `source check` says of one site or kind."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from datadownload_services.sources.errors import SourceError


@dataclass
class Finding:
    subject: str
    summary: str = ""
    # A header, and then the first rows.
    rows: list[Sequence[Any]] = field(default_factory=list)
    # How many values each expression and column found.
    found: dict[str, int] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def fail(self, error: SourceError) -> None:
        self.summary = "failed"
        self.problems.append(str(error))
        self.notes += filter(None, [error.detail])
