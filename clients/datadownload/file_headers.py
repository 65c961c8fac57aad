"""ReadOptions and FileInfo as HTTP headers, for the gateway and the REST transport alike."""

import json
import re
from collections.abc import Mapping
from urllib.parse import quote

from google.protobuf import json_format
from google.protobuf.message import Message

from datadownload import v1
from datadownload.errors import InvalidArgument

# In a reply, the FileInfo as JSON. All of it is there, because a proxy that compresses drops the
# length and weakens the ETag. In a request, ReadOptions that Range and If-Range cannot express.
FILE_HEADER = "datadownload-file"
# The error object of a reply to HEAD, which has no body to hold it.
ERROR_HEADER = "datadownload-error"

_RANGE = re.compile(r"bytes=([0-9]{0,30})-([0-9]{0,30})", re.IGNORECASE)
_CONTENT_RANGE = re.compile(r"bytes ([0-9]{1,18})-([0-9]{1,18})/[0-9]+")
_STRONG_TAG = re.compile(r'"([!#-~]+)"')
_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+( *;[ -~]*[!-~])?", re.ASCII)
# Past the end of any file, with room to add a length and stay an int64.
_BEYOND = 2**61


def request_headers(read: v1.ReadOptions) -> dict[str, str]:
    """The headers that ask for `read`. Its `info_only` is the HEAD method."""
    headers = {}
    if read.HasField("range"):
        offset, length = read.range.offset, read.range.length
        last = offset + length - 1 if length else ""
        headers["range"] = f"bytes={offset}" if offset < 0 else f"bytes={offset}-{last}"
    if read.if_sha256:
        headers["if-range"] = f'"{read.if_sha256}"'
    if read_options(headers, head=read.info_only) == read:
        return headers
    return {FILE_HEADER: _header_json(read)}


def read_options(headers: Mapping[str, str], *, head: bool) -> v1.ReadOptions:
    """What a request asks for. A range that cannot be honoured is ignored, as HTTP allows."""
    read = v1.ReadOptions()
    if FILE_HEADER in headers:
        try:
            json_format.Parse(headers[FILE_HEADER], read)
        except json_format.ParseError:
            raise InvalidArgument.of(FILE_HEADER, "must be ReadOptions as JSON") from None
    elif "if-range" not in headers:
        read = v1.ReadOptions(range=_byte_range(headers))
    elif tag := _STRONG_TAG.fullmatch(headers["if-range"]):
        # A weak tag or a date cannot show that the bytes are the same, so it gets the whole file.
        read = v1.ReadOptions(range=_byte_range(headers), if_sha256=tag[1])
    read.info_only = head
    return read


def reply_headers(info: v1.FileInfo, *, inline: bool) -> dict[str, str]:
    known_type = _MEDIA_TYPE.fullmatch(info.media_type)
    headers = {
        "accept-ranges": "bytes",
        "content-type": info.media_type if known_type else "application/octet-stream",
        "content-length": str(body_length(info)),
        "content-disposition": disposition(info.name, inline=inline),
        FILE_HEADER: _header_json(info),
    }
    if info.sha256:
        headers["etag"] = f'"{info.sha256}"'
    if info.range.length:
        last = info.range.offset + info.range.length - 1
        headers["content-range"] = f"bytes {info.range.offset}-{last}/{info.size}"
    return headers


def file_info(headers: Mapping[str, str]) -> v1.FileInfo:
    """The FileInfo of a reply. Raises ParseError if it has none."""
    text = headers.get(FILE_HEADER, "")
    info = json_format.Parse(text, v1.FileInfo(), ignore_unknown_fields=True)
    # A proxy may have cut the range out of the whole file by itself.
    if sent := _CONTENT_RANGE.fullmatch(headers.get("content-range", "")):
        info.range.offset = int(sent[1])
        info.range.length = int(sent[2]) - int(sent[1]) + 1
    return info


def body_length(info: v1.FileInfo) -> int:
    return info.range.length if info.HasField("range") else info.size


def _byte_range(headers: Mapping[str, str]) -> v1.ByteRange | None:
    match = _RANGE.fullmatch(headers.get("range", ""))
    if not match:
        return None
    first, last = (min(int(digits), _BEYOND) if digits else None for digits in match.groups())
    if first is None:
        # No file satisfies a suffix of no bytes.
        return None if last is None else v1.ByteRange(offset=-last or _BEYOND)
    if last is None:
        return v1.ByteRange(offset=first)
    return v1.ByteRange(offset=first, length=last - first + 1) if first <= last else None


def disposition(name: str, *, inline: bool) -> str:
    kind = "inline" if inline else "attachment"
    if not name:
        return kind
    fallback = re.sub(r'[^ -~]|["%/;\\]', "_", name)
    return f"{kind}; filename=\"{fallback}\"; filename*=UTF-8''{quote(name, safe='')}"


def _header_json(message: Message) -> str:
    # `json` escapes everything but printable ASCII.
    return json.dumps(json_format.MessageToDict(message), separators=(",", ":"))
