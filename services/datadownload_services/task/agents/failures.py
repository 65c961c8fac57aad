"""Sums up what failed in the requests of USER_AI."""

from collections.abc import Sequence
from datetime import timedelta

from datadownload import v1
from datadownload_services.kinds.registry import Kinds
from datadownload_services.runtime import logical_paths
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.rpc.paging import within
from datadownload_services.runtime.stores.mongo import Record, aggregate, find, matching
from datadownload_services.task.request.serials import check_name
from datadownload_services.task.states import DELETED
from datadownload_services.task.store.items import failure_of
from datadownload_services.task.store.schema import Schema, below

_DAYS, _MAX_DAYS = 7, 3650
_MAX_TASKS = 1000
_NAMED_SITES = 5
_HAS_FAILED = [{"counts.failed": {"$gt": 0}}, {"counts.partial": {"$gt": 0}}, {"state": "error"}]
# Records compare field by field, so the greatest of these is the latest.
_FAILURE = {"at": "$failure.at", "stage": "$failure.stage", "reason": "$failure.reason"}


class Failures:
    def __init__(self, kinds: Kinds, schema: Schema, clock: Clock) -> None:
        self._kinds = kinds
        self._schema = schema
        self._clock = clock

    async def summary(
        self, request: v1.GetFailureSummaryRequest, user: v1.User
    ) -> v1.FailureSummary:
        site = check_name(request.site.strip(), "site")
        since = self._clock() - timedelta(within("days", request.days, _DAYS, _MAX_DAYS))
        query = {
            "owner_id": user.id,
            "created_at": {"$gte": since},
            "state": {"$ne": DELETED},
            "$or": _HAS_FAILED,
            **matching(**{"selections.kind": request.kind and self._kinds.get(request.kind).name}),
        }
        tasks = await find(self._schema.tasks, query, sort="-_id", limit=_MAX_TASKS + 1)
        by_kind: dict[str, list[Record]] = {}
        for task in tasks[:_MAX_TASKS]:
            by_kind.setdefault(task["selections"][0]["kind"], []).append(task)
        groups = []
        for kind, its_tasks in by_kind.items():
            found = await self._of_items(its_tasks, site) + await self._of_plans(its_tasks, site)
            groups += [_group(kind, each) for each in found]
        groups.sort(key=lambda group: group.last_failure.time.ToMilliseconds(), reverse=True)
        return v1.FailureSummary(groups=groups, cut=len(tasks) > _MAX_TASKS)

    async def _of_items(self, tasks: Sequence[Record], site: str) -> list[Record]:
        under = f"/{logical_paths.join(site)}" if site else ""
        failed = {"state": {"$in": ["failed", "partial"]}}
        by_site = {"outcome": "$outcome", "site": {"$arrayElemAt": [{"$split": ["$_id", "/"]}, 1]}}
        return await aggregate(
            self._schema.items,
            {"$match": {"$or": [{**failed, "_id": below(task["_id"] + under)} for task in tasks]}},
            {
                "$group": {
                    "_id": by_site,
                    "count": {"$sum": 1},
                    "first": {"$min": "$date"},
                    "last": {"$max": "$date"},
                    "failure": {"$max": _FAILURE},
                }
            },
            {
                "$group": {
                    "_id": "$_id.outcome",
                    "count": {"$sum": "$count"},
                    "site_count": {"$sum": 1},
                    "sites": {"$minN": {"input": "$_id.site", "n": _NAMED_SITES}},
                    "first": {"$min": "$first"},
                    "last": {"$max": "$last"},
                    "failure": {"$max": "$failure"},
                }
            },
        )

    async def _of_plans(self, tasks: Sequence[Record], site: str) -> list[Record]:
        """A task that could not be planned has no items to show it."""
        lost = [task for task in tasks if task["state"] == "error"]
        ranges = [{"_id": below(task["_id"]), **matching(serials=site)} for task in lost]
        chunks = await find(self._schema.site_lists, {"$or": ranges}) if lost else []
        ids = {chunk["task_id"] for chunk in chunks}
        if not (lost := [task for task in lost if task["_id"] in ids]):
            return []
        sites = (
            [site] if site else sorted({s for chunk in chunks for s in chunk.get("serials", ())})
        )
        failure = {"stage": "plan", "reason": lost[0]["error"], "at": lost[0]["finished_at"]}
        group = {
            "_id": "not_planned",
            "count": len(lost),
            "site_count": len(sites),
            "sites": [logical_paths.join(serial) for serial in sites[:_NAMED_SITES]],
            "first": min(task["start_date"] for task in lost),
            "last": max(task["end_date"] for task in lost),
            "failure": failure,
        }
        return [group]


def _group(kind: str, found: Record) -> v1.FailureGroup:
    return v1.FailureGroup(
        kind=kind,
        outcome=found["_id"],
        count=found["count"],
        site_count=found["site_count"],
        first_sites=[logical_paths.split(site)[0] for site in found["sites"]],
        dates=v1.DateRange(start_date=found["first"], end_date=found["last"]),
        last_failure=failure_of(found),
    )
