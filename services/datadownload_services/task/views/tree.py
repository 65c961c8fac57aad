"""A task's files as folders."""

from collections.abc import Sequence

from datadownload import v1
from datadownload.errors import NotFound
from datadownload_services.runtime import logical_paths
from datadownload_services.runtime.rpc.paging import Page
from datadownload_services.task.records import Binding, key_of
from datadownload_services.task.store.bindings import Bindings
from datadownload_services.task.views.messages import document_message


async def list_folder(
    bindings: Bindings, task_id: str, path: str, page: Page
) -> tuple[Sequence[v1.TreeNode], str]:
    """Reads one record for each subfolder, however much it holds."""
    prefix, start = f"{path}/" if path else "", page.cursor
    nodes: list[v1.TreeNode] = []
    while len(nodes) < page.probe:
        limit = page.probe - len(nodes) if nodes and nodes[-1].HasField("document") else 1
        if not (found := await bindings.under(task_id, path, start, limit)):
            break
        for bound in found:
            nodes.append(_node(prefix, bound))
            start = _past(nodes[-1])
            if not nodes[-1].HasField("document"):
                break
    if path and not nodes and not page.cursor:
        raise NotFound(f"the task has no folder {path[:200]!r}")
    return page.cut(nodes, _past)


def _node(prefix: str, bound: Binding) -> v1.TreeNode:
    name, is_folder, _ = key_of(bound.id).removeprefix(prefix).partition("/")
    return v1.TreeNode(
        name=logical_paths.split(name)[0],
        path=prefix + name,
        document=None if is_folder else document_message(bound),
    )


def _past(node: v1.TreeNode) -> str:
    """The least path after a node and all that it holds. "0" follows "/"."""
    return node.path + ("\0" if node.HasField("document") else "0")
