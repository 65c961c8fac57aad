"""A file's own bytes, from a body that has a Content-Encoding.

aiohttp would unpack a .gz that is only labelled as one, and takes half a gzip stream for a whole.
"""

import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import aiohttp
from yarl import URL

from datadownload_services.runtime.objects.s3 import CHUNK_SIZE
from datadownload_services.sources.errors import Invalid, SourceError

_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_CODINGS = ("gzip", "x-gzip")
_GZIP_SUFFIXES = (".gz", ".tgz", ".gzip")
_GZIP_TYPES = ("application/gzip", "application/x-gzip")
_SUFFIX = re.compile(r"\.[a-z][a-z0-9]{0,4}$", re.IGNORECASE)


def is_gzip_file(names: Sequence[str], urls: Sequence[URL], media_type: str) -> bool:
    """The first of its names that has a suffix decides, since that is what a user opens it by."""
    if name := next(filter(_SUFFIX.search, names), None):
        return name.lower().endswith(_GZIP_SUFFIXES)
    parts = (part for url in urls for part in (url.path, *url.query.values()))
    return media_type in _GZIP_TYPES or any(p.lower().endswith(_GZIP_SUFFIXES) for p in parts)


class FileDecoder:
    def __init__(
        self, response: aiohttp.ClientResponse, first: bytearray, *, is_gzip_file: bool
    ) -> None:
        codings = _codings(response)
        may_be_own = is_gzip_file and bool(codings) and codings[-1] in _GZIP_CODINGS
        # With every coding undone, so that an error in place of the file shows.
        self.start = b""
        try:
            for piece in _through(map(_Inflater, codings), bytes(first)):
                self.start += piece
                if len(self.start) >= CHUNK_SIZE:
                    break
        except Invalid:
            # A broken file is not the transport's fault, and is judged like any other.
            if not may_be_own:
                raise
        self._witness = None
        if may_be_own and not self.start.startswith(_GZIP_MAGIC):
            own = codings.pop()
            # Without a length, only the stream's own end shows that all of it came.
            self._witness = _Inflater(own) if response.content_length is None else None
        self._layers = [_Inflater(coding) for coding in codings]

    def decode(self, chunk: bytearray) -> Iterator[bytes]:
        for piece in _through(self._layers, bytes(chunk)):
            for _ in self._witness.feed(piece) if self._witness else ():
                pass
            yield piece

    def finish(self) -> None:
        if any(layer and layer.is_midway for layer in (*self._layers, self._witness)):
            raise SourceError("the upstream's reply was cut off")


def _codings(response: aiohttp.ClientResponse) -> list[str]:
    """In the order of undoing them. Servers also put words here that are no coding, as UTF-8."""
    words = re.findall(r"[\w-]+", ",".join(response.headers.getall("Content-Encoding", ())).lower())
    if other := {"br", "zstd", "compress"}.intersection(words):
        raise Invalid(f"the upstream encodes the file as {min(other)}, which was not asked for")
    return [word for word in reversed(words) if word in (*_GZIP_CODINGS, "deflate")]


class _Inflater:
    def __init__(self, coding: str) -> None:
        self._coding = coding
        self._stream: zlib._Decompress | None = None

    @property
    def is_midway(self) -> bool:
        return self._stream is not None and not self._stream.eof

    def feed(self, data: bytes) -> Iterator[bytes]:
        """In pieces, since a small body may unpack to any size."""
        piece = b""
        while data or (piece and self.is_midway):
            if not self._stream or self._stream.eof:
                # Another stream may follow, or padding.
                if self._stream and not (data := data.lstrip(b"\0")):
                    return
                self._stream = zlib.decompressobj(self._window_bits(data[0]))
            try:
                piece = self._stream.decompress(data, CHUNK_SIZE)
            except zlib.error:
                reason = f"the upstream's reply is not the {self._coding} that it says it is"
                raise Invalid(reason, retryable=True) from None
            data = self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
            if piece:
                yield piece

    def _window_bits(self, first_byte: int) -> int:
        if self._coding in _GZIP_CODINGS:
            return 16 + zlib.MAX_WBITS
        # Some servers leave out the header of zlib that "deflate" calls for.
        return zlib.MAX_WBITS if first_byte & 0xF == zlib.DEFLATED else -zlib.MAX_WBITS


def _through(layers: Iterable[_Inflater], data: bytes) -> Iterable[bytes]:
    pieces: Iterable[bytes] = [data]
    for layer in layers:
        pieces = chain.from_iterable(map(layer.feed, pieces))
    return pieces
