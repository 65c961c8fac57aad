"""Reads the shapes that the HTTP contract's replies share."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from datadownload import v1
from datadownload_services.formats.plain_text import cut_utf8, encode_utf8
from datadownload_services.kinds.batches import as_text
from datadownload_services.kinds.days import choose_zone
from datadownload_services.sources.source import Invalid, Site

Row = Mapping[str, Any]

_MAX_ID_BYTES = 200
_MAX_NAME_BYTES = 1000
_MAX_DEVICES = 1000
_CONTROL = re.compile("[\x00-\x1f\x7f]")
_ENCODED_NAME = re.compile(r"""\bfilename\*\s*=\s*"?([\w-]+)'[^']*'([^;"]+)""", re.IGNORECASE)
_PLAIN_NAME = re.compile(r'\bfilename\s*=\s*(?:"((?:\\.|[^"\\])*)"|([^;]*))', re.IGNORECASE)


def array(reply: Row, name: str) -> list[Any]:
    """A null is an empty array. A missing one is not, since an error may come as a 200."""
    if name not in reply or not isinstance(reply[name], list | None):
        raise Invalid(f"the upstream's reply has no array {name}")
    return reply[name] or []


def objects(reply: Row, name: str) -> list[Row]:
    values = array(reply, name)
    if set(map(type, values)) - {dict}:
        raise Invalid(f"{name} holds something other than objects")
    return values


def identifier(row: Row, name: str) -> str:
    value = row.get(name)
    text = as_text(value) if isinstance(value, str | int) else ""
    if not text or not text.isprintable() or len(text.encode()) > _MAX_ID_BYTES:
        raise Invalid(f"{name} is {ascii(value)[:60]}, which is not an identifier")
    return text


def attachment_name(disposition: str) -> str:
    """As lenient as a browser. aiohttp's parser drops a name with, say, an unquoted space."""
    if encoded := _ENCODED_NAME.search(disposition):
        with suppress(LookupError, UnicodeError):
            return unquote(encoded[2].strip(), encoding=encoded[1])
    if plain := _PLAIN_NAME.search(disposition):
        return re.sub(r'\\(["\\])', r"\1", plain[1]) if plain[1] is not None else plain[2].strip()
    return ""


def file_name(given: object, default: str) -> str:
    text = _CONTROL.sub("_", encode_utf8(as_text(given)).decode())
    return cut_utf8(text, _MAX_NAME_BYTES) or default


def without_repeats(rows: Iterable[Row], *key: str) -> list[Row]:
    """A row shows twice when pages shift between requests. The later copy is the newer."""
    return list({tuple(as_text(row.get(name)) for name in key): row for row in rows}.values())


def site_from(reply: Row) -> Site:
    listed = objects(reply, "devices") if "devices" in reply else []
    if len(listed) > _MAX_DEVICES:
        raise Invalid(f"the site has more than {_MAX_DEVICES:,} devices")
    devices = tuple(map(_device, without_repeats(listed, "sn")))
    return Site(choose_zone(reply.get("zoneInfo"), reply.get("timeZone")), devices)


def _device(row: Row) -> v1.Device:
    dev_type = as_text(row.get("devType"))
    if not re.fullmatch(r"-?[0-9]{1,9}", dev_type):
        raise Invalid(f"devType is {ascii(dev_type)[:60]}, which is not a whole number")
    return v1.Device(serial=identifier(row, "sn"), dev_type=int(dev_type))
