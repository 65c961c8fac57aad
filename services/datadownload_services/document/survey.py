"""Finds what is stored of long runs of days, without describing each document in full."""

import asyncio
from collections.abc import Mapping, Sequence

from datadownload import v1
from datadownload_services.document.bodies import Bodies
from datadownload_services.document.catalogue import Catalogue
from datadownload_services.document.records import DOCUMENT_STATES, Stored, Target, is_empty
from datadownload_services.kinds import identity
from datadownload_services.kinds.registry import Kinds
from datadownload_services.runtime.clock import timestamp
from datadownload_services.runtime.paging import check_batch

_MAX_DAYS = 10_000


class Survey:
    def __init__(self, kinds: Kinds, bodies: Bodies, catalogue: Catalogue) -> None:
        self._kinds = kinds
        self._bodies = bodies
        self._catalogue = catalogue

    async def of(self, series: Sequence[v1.SurveySeries]) -> v1.SurveyResponse:
        check_batch("dates", range(sum(len(each.dates) for each in series)), _MAX_DAYS)
        ids = await asyncio.to_thread(self._ids, series)
        records = await self._bodies.find([id_ for id_, has_rows in ids if has_rows])
        records |= await self._catalogue.find([id_ for id_, has_rows in ids if not has_rows])
        return await asyncio.to_thread(_reply, [id_ for id_, _ in ids], records)

    def _ids(self, series: Sequence[v1.SurveySeries]) -> list[tuple[str, bool]]:
        """Each day's id, and whether its body is rows."""
        ids = []
        for each in series:
            unit, has_rows = each.unit, Target.of(each.unit, self._kinds).has_rows
            for date in each.dates:
                unit.date = date
                ids.append((identity.document_id(identity.request_key(unit)), has_rows))
        return ids


def _reply(ids: Sequence[str], records: Mapping[str, Stored]) -> v1.SurveyResponse:
    reply = v1.SurveyResponse()
    for position, id_ in enumerate(ids):
        if (record := records.get(id_)) and record["state"] != "missing":
            reply.days.add(
                position=position,
                state=DOCUMENT_STATES.value(record["state"]),
                empty=is_empty(record),
                partial=record.get("partial", False),
                file_count=record.get("file_count", 0),
                fetch_time=timestamp(record.get("source_fetched_at")),
            )
    return reply
