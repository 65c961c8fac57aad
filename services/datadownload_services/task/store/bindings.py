"""The files that can be read through a task."""

from datadownload_services.runtime.stores.queries import Record
from datadownload_services.task.records import Binding
from datadownload_services.task.store.schema import Schema, below


class Bindings:
    def __init__(self, schema: Schema) -> None:
        self._bindings = schema.bindings

    async def document_of(self, task_id: str, file_id: str) -> str | None:
        """The id of the document that holds a file, if the task binds that file."""
        bound = await self._bindings.one({"file_id": file_id, "_id": below(task_id)})
        return bound.document_id if bound else None

    async def within(self, task_id: str, path: str, after: str, limit: int) -> list[Binding]:
        """The files past the path `after` that are, or lie under, `path`."""
        if not path:
            query: Record = {"_id": below(task_id, after)}
        elif after:
            query = {"_id": below(f"{task_id}/{path}") | {"$gt": f"{task_id}/{after}"}}
        else:
            query = {"$or": [{"_id": f"{task_id}/{path}"}, {"_id": below(f"{task_id}/{path}")}]}
        return await self._bindings.find(query, sort="_id", limit=limit)

    async def under(self, task_id: str, folder: str, start: str, limit: int) -> list[Binding]:
        """The files under a folder, from the path `start` on."""
        inside = below(f"{task_id}/{folder}" if folder else task_id)
        bounds = inside | {"$gte": max(inside["$gte"], f"{task_id}/{start}")}
        return await self._bindings.find({"_id": bounds}, sort="_id", limit=limit)
