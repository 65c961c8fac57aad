"""The dry run: what a task would need, found within bounds and stored nowhere."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from datadownload import v1
from datadownload.v1 import stubs
from datadownload_services.runtime.clock import Clock
from datadownload_services.task.owners import refusal
from datadownload_services.task.records import Problem
from datadownload_services.task.request.orders import Order
from datadownload_services.task.request.subjects import Subjects
from datadownload_services.trust.settling import is_reused

# With these the answer comes well within a call's deadline. Sites past them count as unchecked.
_LOOKUP_TIMEOUT = 10.0
_MAX_DOCUMENTS = 50_000


class Estimates:
    def __init__(
        self, subjects: Subjects, documents: stubs.DocumentService, clock: Clock, max_sites: int
    ) -> None:
        self._subjects = subjects
        self._documents = documents
        self._clock = clock
        self._max_sites = max_sites

    async def of(self, order: Order, serials: Sequence[str], user: v1.User) -> v1.Estimate:
        answers = await self._subjects.look_up(
            order, user, serials[: self._max_sites], _LOOKUP_TIMEOUT
        )
        estimate, now = v1.Estimate(unchecked_site_count=len(serials) - len(answers)), self._clock()
        valid = []
        for serial, answer in answers.items():
            if isinstance(answer, v1.PlanSite):
                valid.append(answer)
                estimate.error = estimate.error or order.future_at(answer, now)
                for _, problem in order.unsupported(answer):
                    _add_invalid(estimate, serial, problem)
            elif answer.retryable:
                estimate.unchecked_site_count += 1
            else:
                _add_invalid(estimate, serial, answer)
        is_future = valid and not any(order.has_begun_at(site, now) for site in valid)
        if is_future and not estimate.unchecked_site_count:
            estimate.error = estimate.error or order.only_future
        request = order.plan_request(valid, now, with_days=not estimate.error)
        await self._count(estimate, order, request, user)
        return estimate

    async def _count(
        self, estimate: v1.Estimate, order: Order, request: v1.PlanRequest, user: v1.User
    ) -> None:
        kinds = {choice.kind.name: choice.kind for choice in order.choices}
        serials, site = [site.serial for site in request.sites], ""
        refused: set[tuple[str, Problem]] = set()
        async with aclosing(planned(self._documents, request)) as documents:
            async for document in documents:
                unit = document.unit
                if unit.site != site and estimate.document_count >= _MAX_DOCUMENTS:
                    estimate.unchecked_site_count += len(serials) - serials.index(unit.site)
                    return
                site = unit.site
                if problem := refusal(kinds[unit.kind], user, unit):
                    if (site, problem) not in refused:
                        refused.add((site, problem))
                        _add_invalid(estimate, site, problem)
                    continue
                estimate.document_count += 1
                if is_reused(document, order.refresh.number):
                    estimate.frozen_count += 1
                else:
                    estimate.fetch_count += 1


async def planned(
    documents: stubs.DocumentService, request: v1.PlanRequest
) -> AsyncGenerator[v1.Document, None]:
    while True:
        page = await documents.plan(request)
        for document in page.documents:
            yield document
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def _add_invalid(estimate: v1.Estimate, serial: str, problem: Problem) -> None:
    estimate.invalid_sites.add(site=serial, outcome=problem.outcome, reason=problem.reason)
