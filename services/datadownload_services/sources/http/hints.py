"""What a reply says of other pages, in fields that its mapping does not read.

No page is ever read by these. They only show that a mapping would lose rows.
"""

import re
from collections.abc import Container, Iterator
from typing import Any

from datadownload_services.kinds.batches import as_text
from datadownload_services.sources.http.pages import Page

# Names are in lower case, without punctuation.
_POINTER = "(page)?(cursor|token|url|uri|link|href|offset|marker|key|number|num|no|recordsurl)?"
_NEXT = re.compile(
    f"(odata)?next{_POINTER}|(next)?continuation(token)?|cursor|pagetoken|lastevaluatedkey"
)
_HAS_MORE = re.compile("(has)?more(data|pages|results|items|rows)?|hasnext(page)?|(is)?truncated")
_IS_LAST = re.compile("islast(page)?|lastpage")
_PAGE_COUNT = re.compile("totalpages?|pagecount|lastpage")
_PREVIOUS = re.compile(f"(has)?prev(ious)?{_POINTER}")
_IS_FIRST = re.compile("(is)?first(page)?")
_PAGE_NUMBER = re.compile("(current)?page(no|num|number|index)?|current")
_TOTAL = re.compile("total(count|rows|records|items|elements|results|size)?|(record|row)?count")
# A date alone is the next day, not the next page.
_NOWHERE = re.compile(r"|0|-1|false|null|none|\d{4}-\d\d-\d\d", re.IGNORECASE)
_FLAGS = {"true": True, "1": True, "false": False, "0": False}
_DEPTH = 4


def holds_nothing(value: Any, *, but: Any = None) -> bool:
    return [leaf for leaf in _leaves(value) if leaf not in (None, "")] in ([], [but])


def field_of_more(page: Page, read: Container[str]) -> str | None:
    """The path of one that plainly says that more follows, unless another says that none does."""
    found = None
    for path, name, value in _fields(page, read):
        if _HAS_MORE.fullmatch(name) and as_text(value).lower() in _FLAGS:
            more = _FLAGS[as_text(value).lower()]
        elif _IS_LAST.fullmatch(name) and isinstance(value, bool):
            more = not value
        elif _PAGE_COUNT.fullmatch(name) and _number(value):
            more = _number(value) > 1
        # An object called cursor holds fields such as next, which speak for themselves.
        elif name == "cursor" and isinstance(value, dict):
            continue
        elif _NEXT.fullmatch(name) and _points_somewhere(value):
            more = True
        else:
            continue
        if not more:
            return None
        found = found or path
    return found


def suggests_other_start(first: Page, items: int) -> bool:
    """Whether the first page seems not to be the first, or counts more than `items`."""
    return any(
        (_PREVIOUS.fullmatch(name) and _points_somewhere(value))
        or (_IS_FIRST.fullmatch(name) and value is False)
        or (_PAGE_NUMBER.fullmatch(name) and _number(value) > 1)
        or (_TOTAL.fullmatch(name) and _number(value) > items)
        for _, name, value in _fields(first, ())
    )


def _fields(page: Page, read: Container[str]) -> Iterator[tuple[str, str, Any]]:
    """The path, plain name and value of each that is not in a row."""
    rows = set(map(id, page.rows))
    pending: list[tuple[tuple[str, ...], Any]] = [((), page.reply)]
    for path, holder in pending:
        if not isinstance(holder, dict) or id(holder) in rows:
            continue
        for name, value in holder.items():
            if name in ("links", "_links") and isinstance(value, list):
                value = {as_text(v.get("rel")): v.get("href") for v in value if isinstance(v, dict)}
            if isinstance(value, dict) and len(path) < _DEPTH:
                pending.append(((*path, name), value))
            if name not in read and not isinstance(value, list):
                yield ".".join((*path, name)), re.sub("[^a-z0-9]", "", name.lower()), value


def _leaves(value: Any) -> Iterator[Any]:
    pending = [value]
    while pending:
        match pending.pop():
            case dict(fields):
                pending += fields.values()
            case list(items):
                pending += items
            case leaf:
                yield leaf


def _points_somewhere(value: Any) -> bool:
    return not all(_NOWHERE.fullmatch(as_text(leaf)) for leaf in _leaves(value))


def _number(value: Any) -> int:
    text = as_text(value)
    return int(text) if text.isdecimal() and len(text) < 20 else 0
