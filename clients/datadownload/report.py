"""DataDownloadReport.json: what a ZIP holds, and what it lacks."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from datadownload.errors import VerificationError

REPORT_NAME = "DataDownloadReport.json"
# The stage and the reason of a failure that is a deleted document.
DELETED = "deleted"
DELETED_REASON = "an admin has deleted the document; a new task gets the day again"

_Value = TypeVar("_Value")
_JSON_NAMES = {str: "text", int: "a whole number", bool: "true or false", list: "a list"}


@dataclass(frozen=True, slots=True)
class ReportedTask:
    id: str
    state: str
    succeeded: int
    skipped: int
    failed: int
    error: str | None


@dataclass(frozen=True, slots=True)
class ReportedUnit:
    """What an entry is about. A part that does not apply is None."""

    kind: str | None
    site: str | None
    device: str | None
    date: str | None
    sub_type: str | None


@dataclass(frozen=True, slots=True)
class ReportedFile(ReportedUnit):
    path: str
    size: int
    sha256: str
    original_name: str | None
    rows: int | None
    final: bool
    fetched_at: str | None
    # The first and last day in a merged table.
    start_date: str | None
    end_date: str | None
    # Of a merged table, the highest among its days.
    revision: int
    absent_columns: tuple[str, ...]
    untimed_rows: int


@dataclass(frozen=True, slots=True)
class ReportedEmpty(ReportedUnit):
    final: bool


@dataclass(frozen=True, slots=True)
class ReportedFailure(ReportedUnit):
    file_name: str | None
    stage: str | None
    reason: str | None


@dataclass(frozen=True, slots=True)
class ReportedDoubt(ReportedUnit):
    reason: str
    rows: int | None
    expected_rows: int | None
    detail: str | None


@dataclass(frozen=True, repr=False)
class Report:
    complete: bool
    simulated: bool
    tasks: tuple[ReportedTask, ...]
    files: tuple[ReportedFile, ...]
    empty: tuple[ReportedEmpty, ...]
    failures: tuple[ReportedFailure, ...]
    doubts: tuple[ReportedDoubt, ...]

    def __repr__(self) -> str:
        # A notebook would otherwise print every entry.
        return (
            f"<Report complete={self.complete} simulated={self.simulated} files={len(self.files)}"
            f" empty={len(self.empty)} failures={len(self.failures)} doubts={len(self.doubts)}>"
        )


def parse_report(text: bytes) -> Report:
    """Fields that this version does not know are ignored."""
    try:
        root = _Object(json.loads(text), "")
    except (ValueError, RecursionError) as error:
        raise _malformed(f"it is not JSON ({error})") from None
    report = Report(
        complete=root.required("complete", bool),
        simulated=bool(root.optional("simulated", bool)),
        tasks=tuple(map(_task, root.objects("tasks"))),
        files=tuple(map(_file, root.objects("files"))),
        empty=tuple(map(_empty, root.objects("empty"))),
        failures=tuple(map(_failure, root.objects("failures"))),
        doubts=tuple(map(_doubt, root.objects("doubts") if root.optional("doubts", list) else ())),
    )
    if report.complete and report.failures:
        raise _malformed("it says that it is complete, yet lists failures")
    return report


class _Object:
    """A JSON object that can name the place of a wrong value."""

    def __init__(self, value: object, place: str) -> None:
        if not isinstance(value, dict):
            raise _malformed(f"{place.rstrip('.') or 'it'} is not an object")
        self._fields: Mapping[str, object] = value
        self._place = place

    def required(self, name: str, expected: type[_Value]) -> _Value:
        value = self._fields.get(name)
        # Not isinstance, for which true is a number.
        if type(value) is not expected:
            raise _malformed(f"{self._place}{name} must be {_JSON_NAMES[expected]}")
        return value

    def optional(self, name: str, expected: type[_Value]) -> _Value | None:
        return None if self._fields.get(name) is None else self.required(name, expected)

    def objects(self, name: str) -> list["_Object"]:
        values = self.required(name, list)
        return [_Object(value, f"{name}[{index}].") for index, value in enumerate(values)]


def _task(entry: _Object) -> ReportedTask:
    return ReportedTask(
        id=entry.required("id", str),
        state=entry.required("state", str),
        succeeded=entry.required("succeeded", int),
        skipped=entry.required("skipped", int),
        failed=entry.required("failed", int),
        error=entry.optional("error", str),
    )


def _unit(entry: _Object) -> tuple[str | None, str | None, str | None, str | None, str | None]:
    kind, site, device, date, sub_type = (
        entry.optional(name, str) for name in ("kind", "site", "device", "date", "subType")
    )
    return kind, site, device, date, sub_type


def _file(entry: _Object) -> ReportedFile:
    return ReportedFile(
        *_unit(entry),
        path=entry.required("path", str),
        size=entry.required("size", int),
        sha256=entry.required("sha256", str),
        original_name=entry.optional("originalName", str),
        rows=entry.optional("rows", int),
        final=bool(entry.optional("final", bool)),
        fetched_at=entry.optional("fetchedAt", str),
        start_date=entry.optional("startDate", str),
        end_date=entry.optional("endDate", str),
        revision=entry.optional("revision", int) or 1,
        absent_columns=tuple(map(str, entry.optional("absentColumns", list) or ())),
        untimed_rows=entry.optional("untimedRows", int) or 0,
    )


def _empty(entry: _Object) -> ReportedEmpty:
    return ReportedEmpty(*_unit(entry), final=bool(entry.optional("final", bool)))


def _failure(entry: _Object) -> ReportedFailure:
    return ReportedFailure(
        *_unit(entry),
        file_name=entry.optional("fileName", str),
        stage=entry.optional("stage", str),
        reason=entry.optional("reason", str),
    )


def _doubt(entry: _Object) -> ReportedDoubt:
    return ReportedDoubt(
        *_unit(entry),
        reason=entry.required("reason", str),
        rows=entry.optional("rows", int),
        expected_rows=entry.optional("expectedRows", int),
        detail=entry.optional("detail", str),
    )


def _malformed(problem: str) -> VerificationError:
    return VerificationError(f"{REPORT_NAME} is malformed: {problem}")
