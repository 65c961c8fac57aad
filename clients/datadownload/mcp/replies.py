"""Replies as compact JSON, cut to a size that suits a model's context."""

import bisect
import json
from collections.abc import Callable, Iterable
from datetime import UTC
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp
from mcp.types import CallToolResult, TextContent

Json = dict[str, Any]

# Of a whole result, which holds the reply twice: as text and as structured content.
OVERVIEW_BYTES = 18_000
CONTENT_BYTES = 48_000


def result(reply: Json) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=_compact(reply))], structured_content=reply)


def fits(reply: Json, limit: int) -> bool:
    text = _compact(reply)
    return len(text.encode()) + len(_compact(text).encode()) <= limit


def most_that_fit(count: int, reply_with: Callable[[int], Json], limit: int) -> int:
    """How many of `count` things a reply can show. At least one, so that paging gets on."""
    if count <= 1 or fits(reply_with(count), limit):
        return count
    too_many = bisect.bisect(range(1, count), False, key=lambda n: not fits(reply_with(n), limit))
    return max(too_many, 1)


def fitted(count: int, reply_with: Callable[[int], Json], limit: int) -> Json:
    return reply_with(most_that_fit(count, reply_with, limit))


def present(**fields: Any) -> Json:
    """Without what has no value. False and 0 are values."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def notes(*sentences: str | Iterable[str]) -> list[str]:
    groups = ([each] if isinstance(each, str) else each for each in sentences)
    return [sentence for group in groups for sentence in group if sentence]


def short_name(enum: Any, value: int) -> str:
    """AVAILABILITY_STATE_MISSING as `missing`."""
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    return str(enum.Name(value).removeprefix(prefix).lower())


def moment(time: Timestamp) -> str:
    return f"{time.ToDatetime(UTC):%Y-%m-%dT%H:%M:%SZ}" if time.ByteSize() else ""


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… ({len(text):,} characters)"


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
