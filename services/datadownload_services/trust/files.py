"""Whether a file is what its name says, and whole. It looks as the bytes go by."""

import struct
from collections.abc import Sequence

from isal import isal_zlib

from datadownload import v1
from datadownload_services.formats.tar_headers import BLOCK, BadHeader, parse_header
from datadownload_services.trust.refusal import Refusal

_GZIP, _ZIP, _EMPTY_ZIP, _ZIP64 = b"\x1f\x8b", b"PK\x03\x04", b"PK\x05\x06", b"PK\x06\x07"
# A workbook with a password is an OLE file.
_OLE = b"\xd0\xcf\x11\xe0"
_ENDINGS = (".tar.gz", ".tgz", ".gz", ".zip", ".xlsx")
# A ZIP's end record, with the longest comment, and some of the index before it.
_TAIL = 128 * 1024
_PIECE = 1024 * 1024


def file_facts(count: int, damaged: Sequence[str], *, has_content: bool = False) -> v1.Facts:
    """A day's one file counts as a value if it `has_content`, so that losing that shows."""
    facts = v1.Facts(count=count, values=int(has_content))
    if damaged:
        facts.doubts.add(reason="damaged", detail=", ".join(damaged[:5]))
    return facts


class _Ends:
    def __init__(self, tail: int) -> None:
        self.size, self.head, self.tail, self._tail = 0, b"", b"", tail

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self.head += data[: BLOCK - len(self.head)]
        self.tail = (self.tail + data[-self._tail :])[-self._tail :]


class FileCheck:
    """It unpacks at most `most_bytes`, and takes what lies beyond for whole. Its calls block."""

    def __init__(self, name: str, rules: v1.DayRules, most_bytes: int) -> None:
        self._name = name
        telling = (name if "." in name else rules.file_name).lower()
        self._ending = next((ending for ending in _ENDINGS if telling.endswith(ending)), "")
        self._most_bytes = most_bytes
        self._packed, self._unpacked = _Ends(_TAIL), _Ends(BLOCK)
        self._inflater = isal_zlib.decompressobj(16 + isal_zlib.MAX_WBITS)
        self._is_corrupt = False
        # What follows a gzip stream: another one, or padding.
        self._rest = b""

    @property
    def looks(self) -> bool:
        """False for a name that promises nothing, whose bytes need not be added."""
        return bool(self._ending)

    @property
    def is_hollow(self) -> bool:
        """An archive with nothing in it, which is how some upstreams answer for a pruned day."""
        if not self._ending.endswith("gz"):
            return self.looks and self._packed.head.startswith(_EMPTY_ZIP)
        nothing = b"" if self._ending == ".gz" else bytes(BLOCK)
        return self._inflater.eof and self._unpacked.head == nothing

    def add(self, data: bytes) -> None:
        self._packed.add(data)
        if self._ending.endswith("gz") and not self._is_corrupt:
            try:
                self._inflate(data)
            except isal_zlib.error:  # type: ignore[misc]
                self._is_corrupt = True

    def is_damaged(self) -> bool:
        """Raises Refusal if the file is something else altogether."""
        if not (head := self._packed.head):
            # A listed file that its device has yet to fill.
            return self.looks
        if self._ending.endswith("gz"):
            return self._is_gzip_damaged()
        if not self._ending or (self._ending == ".xlsx" and head.startswith(_OLE)):
            return False
        self._require(head.startswith((_ZIP, _EMPTY_ZIP)))
        if not self._has_zip_index():
            return True
        self._require(self._ending == ".zip" or b"xl/" in self._packed.tail)
        return False

    def _inflate(self, data: bytes) -> None:
        while self._unpacked.size <= self._most_bytes:
            if self._inflater.eof:
                data = self._rest + data
                if not data.startswith(_GZIP):
                    self._rest = data[: len(_GZIP)]
                    return
                self._inflater, self._rest = isal_zlib.decompressobj(16 + isal_zlib.MAX_WBITS), b""
            self._unpacked.add(piece := self._inflater.decompress(data, _PIECE))
            inflater = self._inflater
            data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            if not (piece or data):
                return

    def _is_gzip_damaged(self) -> bool:
        self._require(self._packed.head.startswith(_GZIP))
        inner, is_tar = self._unpacked, self._ending != ".gz"
        is_whole = self._inflater.eof and not self._is_corrupt
        if is_tar and (is_whole or inner.size >= BLOCK):
            self._require(inner.head == bytes(BLOCK) or _is_tar_header(inner.head))
        if inner.size > self._most_bytes:
            return False
        return not is_whole or (is_tar and inner.tail != bytes(BLOCK))

    def _has_zip_index(self) -> bool:
        """An end record counts only if it is this ZIP's, not that of one stored inside it."""
        tail = self._packed.tail
        at = tail.rfind(_EMPTY_ZIP)
        if at < 0 or len(tail) < at + 22:
            return False
        place = self._packed.size - len(tail) + at
        if at >= 20 and tail.startswith(_ZIP64, at - 20):
            return bool(0 <= place - 20 - struct.unpack_from("<Q", tail, at - 12)[0] < BLOCK)
        return bool(sum(struct.unpack_from("<II", tail, at + 12)) == place)

    def _require(self, is_what_it_says: bool) -> None:
        if not is_what_it_says:
            head = self._unpacked.head or self._packed.head
            # Its text is not shown, since an upstream's error may quote a credential.
            looks = {b"{": "JSON", b"[": "JSON", b"<": "a web page or XML", b"": "empty"}
            what = looks.get(head.lstrip()[:1])
            raise Refusal(
                f"{self._name[:100]} is not a {self._ending} file" + (f", but {what}" * bool(what))
            )


def _is_tar_header(block: bytes) -> bool:
    try:
        parse_header(block)
    except BadHeader:
        return False
    return True
