"""Listing and reading a .tar.gz in one pass, in flat memory, with nothing written to disk."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import Enum, auto

from datadownload_services.formats import tar_headers
from datadownload_services.formats.archive_errors import (
    ArchiveDamaged,
    ArchiveError,
    ArchiveTooLarge,
    MemberNotAFile,
    MemberNotFound,
    NotAnArchive,
)
from datadownload_services.formats.gzip_stream import GzipStream, Readable
from datadownload_services.formats.tar_headers import BLOCK, BadHeader, Header

__all__ = [
    "ArchiveDamaged",
    "ArchiveError",
    "ArchiveTooLarge",
    "Limits",
    "Member",
    "MemberNotAFile",
    "MemberNotFound",
    "MemberType",
    "NotAnArchive",
    "list_members",
    "read_member",
]

_CHUNK = 1 << 20
_LONGEST_EXTENSION = 1 << 20
_LONGEST_NAME = 16 << 10
# Headers and padding do not count as unpacked bytes, but must not be a way round the limit.
_OVERHEAD_PER_MEMBER = 4 << 10
_OVERHEAD = 4 << 20
_END_MARK = bytes(BLOCK)
_EPOCH = datetime.fromtimestamp(0, UTC)
_ROOT = "."
# An undecodable byte, or a backslash that would pass for the escape of one.
_NEEDS_ESCAPE = re.compile(r"[\udc80-\udcff]|\\(?=x(?:[89a-f][0-9a-f]|5c))")
_PAX_KEYS = (b"path", b"linkpath", b"size", b"mtime", b"hdrcharset")
_PAX_SPARSE_KEYS = (b"GNU.sparse.name", b"GNU.sparse.size", b"GNU.sparse.realsize")
_GNU_LONG_FIELDS = {b"L": b"long name", b"K": b"long link"}
_PAX_FLAGS = (b"x", b"X")
_GLOBAL_PAX_FLAG = b"g"
_FLAGS_WITHOUT_DATA = (b"1", b"2", b"3", b"4", b"5", b"6")


class MemberType(Enum):
    FILE = auto()
    FOLDER = auto()
    LINK = auto()
    """Symbolic or hard."""
    OTHER = auto()
    """A device, a pipe, a sparse file, or a type that is not known."""


@dataclass(frozen=True)
class Limits:
    members: int
    unpacked_bytes: int
    """The sum of the members' sizes."""


@dataclass(frozen=True)
class Member:
    path: str
    r"""Without a leading `./` or `/`. A byte that does not decode is spelled like `\xb4`."""
    type: MemberType
    size: int
    modified: datetime | None
    """In UTC."""
    link_target: str


def list_members(source: Readable, *, encoding: str, limits: Limits) -> Iterator[Member]:
    """Yield the members in their stored order, then raise if the archive is damaged."""
    yield from _Archive(source, encoding, limits).members()


def read_member(source: Readable, path: str, *, encoding: str, limits: Limits) -> Iterator[bytes]:
    """Yield the content of the first member with that path, in chunks of up to 1 MiB.

    Reading stops at the member's end, so later damage does not matter, and the checksum at the end
    of the archive is verified only by `list_members`.
    """
    archive = _Archive(source, encoding, limits)
    wanted = _normalise(path)
    for member in archive.members():
        if member.path == wanted:
            _require_file(member)
            yield from archive.content()
            return
    raise MemberNotFound(f"the archive has no member {path!r}")


class _Archive:
    def __init__(self, source: Readable, encoding: str, limits: Limits) -> None:
        overhead = _OVERHEAD + limits.members * _OVERHEAD_PER_MEMBER
        self._stream = GzipStream(source, most_bytes=limits.unpacked_bytes + overhead)
        self._encoding = encoding
        self._limits = limits
        self._seen_header = False
        self._count = 0
        self._total_size = 0
        self._unread = 0

    def members(self) -> Iterator[Member]:
        try:
            while member := self._next_member():
                padding = -self._unread % BLOCK
                if (member.path, member.type) != (_ROOT, MemberType.FOLDER):
                    yield member
                for _ in self.content():
                    pass
                self._read(padding)
        except BadHeader:
            if not self._seen_header:
                raise NotAnArchive(
                    "the file is not a .tar.gz archive: it is gzip-compressed, but holds no tar"
                ) from None
            raise ArchiveDamaged("the archive is damaged: a member's header is corrupt") from None
        # Only reading to the end verifies gzip's checksum.
        while self._stream.read_some(_CHUNK):
            pass

    def content(self) -> Iterator[bytes]:
        """What is left of the member that was yielded last."""
        while self._unread:
            chunk = self._read(min(self._unread, _CHUNK))
            self._unread -= len(chunk)
            yield chunk

    def _next_member(self) -> Member | None:
        overrides: dict[bytes, bytes] = {}
        while header := self._next_header():
            if header.flag in _GNU_LONG_FIELDS:
                name = tar_headers.parse_long_name(self._read_extension(header))
                overrides[_GNU_LONG_FIELDS[header.flag]] = name
            elif header.flag in _PAX_FLAGS:
                records = tar_headers.parse_pax(self._read_extension(header))
                overrides |= {k: records[k] for k in _PAX_KEYS + _PAX_SPARSE_KEYS if records.get(k)}
            elif header.flag == _GLOBAL_PAX_FLAG:
                self._read_extension(header)
            else:
                return self._open_member(header, overrides)
        if overrides:
            raise BadHeader
        return None

    def _next_header(self) -> Header | None:
        block = self._read(BLOCK) if self._seen_header else self._stream.read(BLOCK)
        if block == _END_MARK:
            # The mark is two empty blocks, though some writers stop at one. One with data after it
            # is a header that was wiped.
            if any(self._stream.read(BLOCK)):
                raise BadHeader
            return None
        header = tar_headers.parse_header(block)
        self._seen_header = True
        return header

    def _open_member(self, header: Header, overrides: dict[bytes, bytes]) -> Member:
        size = header.size
        if b"size" in overrides:
            size = tar_headers.parse_pax_size(overrides[b"size"])
        self._unread = 0 if header.flag in _FLAGS_WITHOUT_DATA else size
        self._count_against_limits(self._unread)
        more = header.sparse_map_follows
        while more:
            more = tar_headers.sparse_map_continues(self._read(BLOCK))
        return _describe(header, overrides, self._unread, self._encoding)

    def _count_against_limits(self, size: int) -> None:
        self._count += 1
        self._total_size += size
        if self._count > self._limits.members:
            raise _too_large(f"has more than {self._limits.members:,} members")
        if self._total_size > self._limits.unpacked_bytes:
            raise _too_large(f"unpacks to more than {self._limits.unpacked_bytes:,} bytes")

    def _read_extension(self, header: Header) -> bytes:
        if header.size > _LONGEST_EXTENSION:
            raise _too_large(f"has a header of more than {_LONGEST_EXTENSION:,} bytes")
        return self._read(header.size + -header.size % BLOCK)[: header.size]

    def _read(self, size: int) -> bytes:
        data = self._stream.read(size)
        if len(data) < size:
            raise ArchiveDamaged("the archive is damaged: it is cut short")
        return data


def _describe(header: Header, overrides: dict[bytes, bytes], size: int, encoding: str) -> Member:
    def text(pax: bytes | None, plain: bytes) -> str:
        # pax names should be UTF-8, but GNU tar stores those that it cannot convert as they are.
        return _decode(pax or plain, encoding, try_utf8=bool(pax) and not binary)

    binary = overrides.get(b"hdrcharset") == b"BINARY"
    pax_name = overrides.get(b"GNU.sparse.name") or overrides.get(b"path")
    name = text(pax_name, overrides.get(b"long name", header.name))
    link = text(overrides.get(b"linkpath"), overrides.get(b"long link", header.link))
    is_sparse = any(key in overrides for key in _PAX_SPARSE_KEYS)
    member_type = MemberType.OTHER if is_sparse else _member_type(header.flag, name)
    return Member(
        path=_normalise(name),
        type=member_type,
        size=size,
        modified=_instant(overrides.get(b"mtime", header.mtime)),
        link_target=link if member_type is MemberType.LINK else "",
    )


def _member_type(flag: bytes, name: str) -> MemberType:
    if flag in (b"0", b"\0", b"7"):
        # Before there was a flag for folders, the slash marked them.
        return MemberType.FOLDER if name.endswith("/") else MemberType.FILE
    if flag in (b"5", b"D"):
        return MemberType.FOLDER
    return MemberType.LINK if flag in (b"1", b"2") else MemberType.OTHER


def _decode(name: bytes, encoding: str, *, try_utf8: bool) -> str:
    if len(name) > _LONGEST_NAME:
        raise _too_large(f"has a name of more than {_LONGEST_NAME:,} bytes")
    if try_utf8:
        with suppress(UnicodeDecodeError):
            return _escape(name.decode())
    return _escape(name.decode(encoding, "surrogateescape"))


def _escape(name: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda match: f"\\x{ord(match[0]) & 0xFF:02x}", name)


def _normalise(path: str) -> str:
    return "/".join(part for part in path.split("/") if part not in ("", ".")) or _ROOT


def _instant(seconds: bytes | int) -> datetime | None:
    try:
        return _EPOCH + timedelta(seconds=float(seconds))
    except (ValueError, OverflowError):
        return None


def _require_file(member: Member) -> None:
    if member.type is MemberType.LINK:
        raise MemberNotAFile(
            f"{member.path!r} is a link to {member.link_target!r}, and links are not followed"
        )
    if member.type is MemberType.FOLDER:
        raise MemberNotAFile(f"{member.path!r} is a folder; choose a file in it")
    if member.type is MemberType.OTHER:
        raise MemberNotAFile(
            f"{member.path!r} is a special or sparse file; download the whole archive instead"
        )


def _too_large(reason: str) -> ArchiveTooLarge:
    return ArchiveTooLarge(f"the archive {reason}, which is the limit; download it whole instead")
