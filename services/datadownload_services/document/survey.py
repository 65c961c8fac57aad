"""Finds what is stored of long runs of days, without describing each document in full."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence

from datadownload import v1
from datadownload_services.document.documents import Documents
from datadownload_services.document.records import DOCUMENT_STATES, Stored, Target
from datadownload_services.kinds.registry import Kinds
from datadownload_services.runtime.clock import Clock, timestamp
from datadownload_services.runtime.rpc.paging import check_batch
from datadownload_services.trust.doubts import doubts_of

_MAX_DAYS = 10_000


class Survey:
    def __init__(self, kinds: Kinds, documents: Documents, clock: Clock) -> None:
        self._kinds = kinds
        self._documents = documents
        self._clock = clock

    async def of(self, series: Sequence[v1.SurveySeries]) -> v1.SurveyResponse:
        check_batch("dates", range(sum(len(each.dates) for each in series)), _MAX_DAYS)
        targets = await asyncio.to_thread(lambda: list(self._targets(series)))
        return await asyncio.to_thread(self._reply, targets, await self._documents.current(targets))

    def _targets(self, series: Sequence[v1.SurveySeries]) -> Iterator[Target]:
        for each in series:
            for date in each.dates:
                unit = v1.Unit()
                unit.CopyFrom(each.unit)
                unit.date = date
                yield Target.of(unit, self._kinds)

    def _reply(self, targets: Sequence[Target], current: Mapping[str, Stored]) -> v1.SurveyResponse:
        reply, now = v1.SurveyResponse(), self._clock()
        for position, target in enumerate(targets):
            if (record := current.get(target.id)) and not record.is_missing:
                reply.days.add(
                    position=position,
                    state=DOCUMENT_STATES.value(record.state),
                    empty=record.is_empty,
                    partial=record.partial,
                    file_count=record.file_count,
                    fetch_time=timestamp(record.source_fetched_at),
                    check_time=timestamp(record.check_time),
                    doubts=doubts_of(record.standing),
                    outdated=record.is_outdated(target.unit.source),
                    recheck_time=timestamp(record.recheck_time(target.kind, target.unit)),
                    reusable=record.is_reusable(target.kind, target.unit, now),
                )
        return reply
