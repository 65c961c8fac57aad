"""A task's sites, in chunks. Validation moves each from `unchecked` to `sites`, or fails it."""

from collections.abc import Sequence

from datadownload import v1
from datadownload_services.runtime.stores.mongo import Collection, Record
from datadownload_services.runtime.work.claims import ClaimLost

CHUNK_SIZE = 250


def first_chunks(task_id: str, serials: Sequence[str]) -> list[Record]:
    """`serials` never changes. It serves the filter on site."""
    groups = [serials[start : start + CHUNK_SIZE] for start in range(0, len(serials), CHUNK_SIZE)]
    return [
        {**chunk_of(task_id, number, group), "task_id": task_id, "serials": group}
        for number, group in enumerate(groups)
    ]


def chunk_of(task_id: str, number: int, serials: Sequence[str]) -> Record:
    return {"_id": _chunk_id(task_id, number), "unchecked": serials, "sites": []}


def valid_sites(chunk: Record) -> list[v1.PlanSite]:
    return [v1.PlanSite.FromString(site) for site in chunk["sites"]]


async def read_chunk(site_lists: Collection, task_id: str, number: int) -> Record:
    chunk = await site_lists.find_one({"_id": _chunk_id(task_id, number)}, {"serials": False})
    if chunk is None:
        raise ClaimLost
    return chunk


def _chunk_id(task_id: str, number: int) -> str:
    return f"{task_id}/{number:08}"
