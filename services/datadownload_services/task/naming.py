"""The keys of items, and the places of their files in a task's tree."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from datadownload import v1
from datadownload_services.kinds.kind import Kind
from datadownload_services.runtime.logical_paths import join

_EXTENSION = re.compile(r"(?<=.)(\.tar)?\.\w+$|$")


def item_key(unit: v1.Unit) -> str:
    """A site that failed validation has a unit with nothing but the site."""
    if not unit.kind:
        return join(unit.site, "")
    names = [unit.site, unit.kind]
    if unit.sub_type:
        names.append(unit.sub_type)
    if unit.HasField("dev_type"):
        names += [str(unit.dev_type), unit.device]
    return join(*names, unit.date)


def item_path(kind: Kind, unit: v1.Unit) -> str:
    """The path of a rendered document, or the folder of a stored one's files."""
    last = f"{unit.date or kind.name}.{kind.default_format}" if kind.renderers else unit.date
    device = unit.device if kind.per_device else ""
    return join(*filter(None, (unit.site, kind.folder, unit.sub_type, device, last)))


def distinct_names(files: Sequence[v1.ListedFile], taken: Iterable[str]) -> list[str]:
    """A name for each file, none of them in `taken`. One that repeats gains the file's ids."""
    uses = Counter([*taken, *(file.name for file in files)])
    names = []
    for file in files:
        name = file.name
        if uses[name] > 1:
            while name in uses:
                name = _with_ids(name, file.ids)
            uses[name] = 1
        names.append(name)
    return names


def _with_ids(name: str, ids: Iterable[str]) -> str:
    return _EXTENSION.sub(lambda extension: "_".join(["", *ids]) + extension[0], name, count=1)
