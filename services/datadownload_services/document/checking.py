"""`document check`: judges stored days by today's rules, without a fetch."""

import time
from contextlib import suppress

from datadownload import v1
from datadownload.errors import NotFound
from datadownload_services.document.documents import Documents
from datadownload_services.document.records import Stored, Target
from datadownload_services.kinds.registry import Kinds
from datadownload_services.runtime.rpc.paging import Page
from datadownload_services.trust import settling
from datadownload_services.trust.doubts import doubts_of
from datadownload_services.trust.states import DocumentState

# Archives are read whole, so a page ends by the clock, well within a call's deadline.
_PAGE_SECONDS = 3


class Checking:
    def __init__(self, kinds: Kinds, documents: Documents) -> None:
        self._kinds = kinds
        self._documents = documents

    async def page(self, request: v1.CheckRequest) -> v1.CheckResult:
        result, until = v1.CheckResult(), time.monotonic() + _PAGE_SECONDS
        size, request.page_size = Page.of(request).size, 1
        checked: list[tuple[Target, v1.ServedKind]] = []
        while len(checked) + result.skipped_count < size and time.monotonic() < until:
            documents, request.page_token = await self._documents.page(
                request.filter, Page.of(request)
            )
            for document in documents:
                target = Target.of(document.unit, self._kinds)
                if document.current and (served := self._served(target, request)):
                    with suppress(NotFound):
                        await self._documents.writer(target).check(target, served)
                        checked.append((target, served))
                else:
                    result.skipped_count += 1
            if not request.page_token:
                break
        # Only now, since each day that was checked may have changed its neighbours' doubts.
        current = await self._documents.current([target for target, _ in checked])
        for target, served in checked:
            if reasons := _reasons(target, record := current[target.id], served):
                result.findings.add(document=target.describe(record), reasons=reasons)
        result.checked_count, result.next_page_token = len(checked), request.page_token
        return result

    def _served(self, target: Target, request: v1.CheckRequest) -> v1.ServedKind | None:
        """None if a new task would not get this document."""
        unit = target.unit
        if not (target.kind.daily and unit.kind in request.kinds and unit.kind in self._kinds):
            return None
        served, version = request.kinds[unit.kind], self._kinds.get(unit.kind).content_version
        stored_as = unit.source.name, unit.source.revision, unit.content_version
        return (
            served if stored_as == (served.source.name, served.source.revision, version) else None
        )


def _reasons(target: Target, record: Stored, served: v1.ServedKind) -> list[str]:
    if record.is_missing:
        return []
    standing, settle_at = record.standing, target.kind.settle_at(target.unit)
    reasons = [doubt.reason for doubt in doubts_of(standing)]
    is_early = settle_at and record.check_time and record.check_time < settle_at
    if (
        record.state is DocumentState.FROZEN
        and not reasons
        and not standing.facts.count
        and is_early
    ):
        reasons.append("empty")
    is_unrecorded = served.changed_before_upgrade and not standing.mapping
    if is_unrecorded or not settling.is_under(standing.mapping, served.source):
        reasons.append("mapping_changed")
    return reasons
