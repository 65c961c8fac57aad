"""The files that can be read through a task, as a list and as a tree."""

from collections.abc import Sequence

from datadownload import v1
from datadownload.errors import NotFound
from datadownload_services.kinds import identity
from datadownload_services.runtime import logical_paths
from datadownload_services.runtime.rpc.paging import Page
from datadownload_services.runtime.stores.mongo import Record, find
from datadownload_services.task.store.schema import Schema, below, key_of


def binding(item: Record, document: v1.Document, attempt: Record | None = None) -> Record:
    """Of a document's one file, or of the listed file that `attempt` is about."""
    path, name, entry_id = item["path"], document.file_name, ""
    if attempt:
        path, name = attempt["path"], attempt["name"]
        entry_id = identity.entry_id(document.id, identity.source_file(attempt["ids"]))
    elif name:
        path += "/" + logical_paths.join(name)
    return {
        "_id": f"{item['task_id']}/{path}",
        "file_id": entry_id or document.id,
        "document_id": document.id,
        "entry_id": entry_id,
        "unit": item["unit"],
        "content_version": document.unit.content_version,
        "name": name,
    }


def document_message(bound: Record) -> v1.TaskDocument:
    unit = v1.Unit.FromString(bound["unit"])
    return v1.TaskDocument(
        document_id=bound["document_id"],
        logical_path=key_of(bound),
        entry_id=bound["entry_id"],
        kind=unit.kind,
        site=unit.site,
        device=unit.device,
        date=unit.date,
        sub_type=unit.sub_type,
        original_name=bound["name"],
        content_version=bound["content_version"],
    )


class Bindings:
    def __init__(self, schema: Schema) -> None:
        self._bindings = schema.bindings

    async def document_of(self, task_id: str, file_id: str) -> str | None:
        """The id of the document that holds a file, if the task binds that file."""
        bound = await self._bindings.find_one({"file_id": file_id, "_id": below(task_id)})
        return bound["document_id"] if bound else None

    async def within(self, task_id: str, path: str, after: str, limit: int) -> list[Record]:
        """The files past the path `after` that are, or lie under, `path`."""
        if not path:
            query: Record = {"_id": below(task_id, after)}
        elif after:
            query = {"_id": below(f"{task_id}/{path}") | {"$gt": f"{task_id}/{after}"}}
        else:
            query = {"$or": [{"_id": f"{task_id}/{path}"}, {"_id": below(f"{task_id}/{path}")}]}
        return await find(self._bindings, query, sort="_id", limit=limit)

    async def folder(
        self, task_id: str, path: str, page: Page
    ) -> tuple[Sequence[v1.TreeNode], str]:
        """Reads one record for each subfolder, however much it holds."""
        prefix = f"{path}/" if path else ""
        inside = below(f"{task_id}/{path}" if path else task_id)
        nodes: list[v1.TreeNode] = []
        start = page.cursor
        while len(nodes) < page.probe:
            found = await find(
                self._bindings,
                {"_id": inside | {"$gte": max(inside["$gte"], f"{task_id}/{start}")}},
                sort="_id",
                limit=page.probe - len(nodes) if nodes and nodes[-1].HasField("document") else 1,
            )
            if not found:
                break
            for bound in found:
                nodes.append(_node(prefix, bound))
                start = _past(nodes[-1])
                if not nodes[-1].HasField("document"):
                    break
        if path and not nodes and not page.cursor:
            raise NotFound(f"the task has no folder {path[:200]!r}")
        return page.cut(nodes, _past)


def _node(prefix: str, bound: Record) -> v1.TreeNode:
    name, is_folder, _ = key_of(bound).removeprefix(prefix).partition("/")
    return v1.TreeNode(
        name=logical_paths.split(name)[0],
        path=prefix + name,
        document=None if is_folder else document_message(bound),
    )


def _past(node: v1.TreeNode) -> str:
    """The least path after a node and all that it holds. "0" follows "/"."""
    return node.path + ("\0" if node.HasField("document") else "0")
