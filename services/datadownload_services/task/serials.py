"""Lists of serials, typed or from a file."""

import re
from collections.abc import Iterable

from datadownload.errors import InvalidArgument

MAX_SERIAL_LENGTH = 256

_SEPARATORS = re.compile(r"[\s,，、]+")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
# Zero-width characters come along when text is pasted, and a BOM when files are joined.
_INVISIBLE = "\ufeff\u200b\u200e\u200f\u2060"


def read_serials(typed: Iterable[str], file: bytes) -> list[str]:
    """Every serial once, in the order given."""
    words = (word for text in typed for word in _SEPARATORS.split(text))
    serials = [_checked(word, "sites") for word in words]
    serials += (_checked(line, "sitesFile") for line in _decoded(file).splitlines())
    return list(dict.fromkeys(filter(None, serials)))


def check_name(name: str, field: str) -> str:
    """A serial or a subtype, which becomes part of a URL and of a path."""
    if len(name) > MAX_SERIAL_LENGTH:
        raise InvalidArgument.of(
            field, f"{name[:20]!r}… is longer than {MAX_SERIAL_LENGTH} characters"
        )
    if _CONTROL.search(name):
        raise InvalidArgument.of(field, f"{name!r} holds a control character")
    return name


def _checked(text: str, field: str) -> str:
    return check_name(text.strip().strip(_INVISIBLE).strip(), field)


def _decoded(file: bytes) -> str:
    # UTF-16 without a BOM is valid UTF-8, but for its NULs.
    problem = InvalidArgument.of("sitesFile", "is not UTF-8 text; save it as UTF-8")
    if b"\0" in file:
        raise problem
    try:
        return file.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise problem from None
