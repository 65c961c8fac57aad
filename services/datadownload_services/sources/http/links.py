"""The addresses that an upstream gives in its headers."""

import re
import string
from collections.abc import Sequence
from urllib.parse import quote, urljoin

from yarl import URL

from datadownload_services.sources.errors import Invalid

# RFC 8288. aiohttp's parser takes `rel` for one word, splits inside quotes and encodes URLs anew.
_PARAMETER = r';\s*+(?P<name>[^\s=;,]*+)\s*+(?:=\s*+(?P<value>"(?:\\.|[^"\\])*+"|[^;,]*+))?\s*+'
_LINK = re.compile(rf"[\s,]*+<(?P<target>[^>]*+)>\s*+(?P<parameters>(?:{_PARAMETER})*+)")
_NAMES_NEXT = re.compile(r"\brel\s*=[^=;]*\bnext\b", re.IGNORECASE)


def origin(url: URL) -> tuple[str, str, int | None]:
    return url.scheme, (url.host_subcomponent or "").lower(), url.port


def resolved(reference: str, base: URL) -> URL:
    """As it is, since a signed address does not survive being encoded anew. Raises ValueError."""
    sendable = quote(reference.strip(), safe=string.punctuation, errors="surrogateescape")
    # yarl's own join decodes the base's path.
    url = URL(urljoin(str(base), sendable), encoded=True)
    # yarl reads the port only when it is asked for.
    origin(url)
    return url


def next_link(headers: Sequence[str], base: URL) -> URL | None:
    try:
        return next(filter(None, (_next_in(header, base) for header in headers)), None)
    except ValueError:
        raise Invalid("the upstream's Link header holds something that is not a URL") from None


def _next_in(header: str, base: URL) -> URL | None:
    position = 0
    while link := _LINK.match(header, position):
        position = link.end()
        # Of two parameters with one name, the first counts.
        pairs = reversed(re.findall(_PARAMETER, link["parameters"]))
        given = {name.lower(): re.sub(r"\\(.)", r"\1", v.strip().strip("\"'")) for name, v in pairs}
        is_next = "next" in given.get("rel", "").lower().replace(",", " ").split()
        # With an anchor, it may be the next of something other than this page.
        if is_next and ("anchor" not in given or resolved(given["anchor"], base) == base):
            return resolved(link["target"], base)
    if _NAMES_NEXT.search(header, position):
        raise ValueError(header)
    return None
