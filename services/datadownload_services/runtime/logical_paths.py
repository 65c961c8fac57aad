"""Paths in a task's tree. A name may hold anything, so "/" and "%" in it are percent-encoded."""

import re
from collections.abc import Iterable
from urllib.parse import unquote


def join(*names: str) -> str:
    return "/".join(name.replace("%", "%25").replace("/", "%2F") for name in names)


def split(path: str) -> list[str]:
    return [unquote(name) for name in path.split("/")]


def outermost(paths: Iterable[str]) -> list[str]:
    """In the tree's order, without those that lie inside another."""
    kept: list[str] = []
    for folder in sorted(path.strip("/") + "/" for path in paths):
        if not kept or not folder.startswith(kept[-1]):
            kept.append(folder)
    return [folder[:-1] for folder in kept]


def with_ancestors(path: str) -> list[str]:
    return [path[: slash.start()] for slash in re.finditer("/", path + "/")]
