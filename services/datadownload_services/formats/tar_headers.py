"""Parsing of tar headers: V7, ustar, GNU and pax.

`tarfile` is not used because it reads extended headers of any size into memory, keeps every
member, and takes a cut or corrupt header for the end of the archive.
"""

import re
from dataclasses import dataclass

BLOCK = 512

_OCTAL = re.compile(rb" *([0-7]*) *")
_PAX_RECORD = re.compile(rb"([0-9]{1,9}) ([^=]+)=")
_CHECKSUM = slice(148, 156)


class BadHeader(Exception):
    """The bytes are not a valid header."""


@dataclass(frozen=True)
class Header:
    name: bytes
    flag: bytes
    size: int
    mtime: int
    link: bytes
    sparse_map_follows: bool


def parse_header(block: bytes) -> Header:
    if len(block) != BLOCK or not _checksum_matches(block):
        raise BadHeader
    name, flag, size = _string(block[:100]), block[156:157], _number(block[124:136])
    if size < 0:
        raise BadHeader
    # GNU headers have another magic, and keep times where ustar has the prefix.
    if block[257:263] == b"ustar\0" and (prefix := _string(block[345:500])):
        name = prefix + b"/" + name
    return Header(
        name=name,
        flag=flag,
        size=size,
        mtime=_number(block[136:148]),
        link=_string(block[157:257]),
        sparse_map_follows=flag == b"S" and block[482] != 0,
    )


def sparse_map_continues(block: bytes) -> bool:
    return block[504] != 0


def parse_long_name(data: bytes) -> bytes:
    return _string(data)


def parse_pax(data: bytes) -> dict[bytes, bytes]:
    """Records are `<length> <key>=<value>` and a newline, where the length counts all of that."""
    records = {}
    start = 0
    while start < len(data) and data[start]:
        match = _PAX_RECORD.match(data, start)
        if not match:
            raise BadHeader
        end = start + int(match[1])
        if end <= match.end() or data[end - 1 : end] != b"\n":
            raise BadHeader
        records[match[2]] = data[match.end() : end - 1]
        start = end
    return records


def parse_pax_size(value: bytes) -> int:
    if not value.isdigit() or len(value) > 30:
        raise BadHeader
    return int(value)


def _checksum_matches(block: bytes) -> bool:
    stated = _number(block[_CHECKSUM])
    summed = block[: _CHECKSUM.start] + b" " * 8 + block[_CHECKSUM.stop :]
    total = sum(summed)
    # Some old writers add the bytes up as signed.
    return stated == total or stated == total - 256 * sum(byte > 127 for byte in summed)


def _string(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _number(field: bytes) -> int:
    # GNU writes what octal cannot hold in base 256, marked by the first byte.
    if field[0] == 0x80:
        return int.from_bytes(field[1:])
    if field[0] == 0xFF:
        return int.from_bytes(field, signed=True)
    match = _OCTAL.fullmatch(_string(field))
    if not match:
        raise BadHeader
    return int(match[1] or b"0", 8)
