import asyncio
import hashlib

import httpx
import pytest
from structlog.testing import capture_logs

from datadownload import errors, v1
from tests.gateway.scripted import API, stored_file

FILE = f"{API}/packages/p/file"
DATA = b"0123456789"
ETAG = f'"{hashlib.sha256(DATA).hexdigest()}"'
MIB = 2**20


@pytest.fixture(autouse=True)
def package(backend):
    backend.script["OpenPackage"] = stored_file(DATA, name='三月 "A".zip', media_type="text/html")


def opening(size, data=b""):
    return v1.FileChunk(info={"size": size}, data=data)


async def test_a_download_describes_the_file(http):
    reply = await http.get(FILE)
    assert (reply.status_code, reply.content) == (200, DATA)
    assert reply.headers["etag"] == ETAG
    assert reply.headers["content-length"] == "10"
    assert reply.headers["content-type"] == "text/html"
    assert reply.headers["accept-ranges"] == "bytes"
    assert reply.headers["content-disposition"] == (
        "attachment; filename=\"__ _A_.zip\"; filename*=UTF-8''%E4%B8%89%E6%9C%88%20%22A%22.zip"
    )


async def test_a_preview_is_inline_and_sandboxed(http):
    headers = (await http.get(FILE, params={"inline": "true"})).headers
    policy = headers["content-security-policy"].split("; ")
    assert headers["content-disposition"].startswith("inline;")
    assert {"sandbox allow-scripts", "default-src 'none'"} <= set(policy)
    assert headers["x-content-type-options"] == "nosniff"


async def test_line_breaks_from_an_upstream_stay_out_of_headers(http, backend):
    backend.script["OpenPackage"] = stored_file(DATA, name="a\r\nb\x7f", media_type="a/b\r\nc: d")
    reply = await http.get(FILE)
    assert reply.content == DATA
    assert reply.headers["content-type"] == "application/octet-stream"


@pytest.mark.parametrize("data", [b"", b"abc", bytes(range(256)) * 12_345], ids=len)
async def test_files_of_any_size_arrive_whole(http, backend, data):
    backend.script["OpenPackage"] = stored_file(data)
    assert (await http.get(FILE)).content == data


async def test_head_asks_for_the_info_alone(http, backend):
    reply = await http.head(FILE)
    assert (reply.status_code, reply.headers["content-length"]) == (200, "10")
    assert backend.last.request.read.info_only


@pytest.mark.parametrize(
    ("asked", "sent", "content"),
    [
        ("2-4", "2-4", b"234"),
        ("0-0", "0-0", b"0"),
        ("0-", "0-9", DATA),
        ("7-", "7-9", b"789"),
        ("-2", "8-9", b"89"),
        ("-99", "0-9", DATA),
        ("8-99999999999999999999999", "8-9", b"89"),
    ],
)
async def test_one_range_is_honoured(http, asked, sent, content):
    reply = await http.get(FILE, headers={"range": f"bytes={asked}"})
    assert (reply.status_code, reply.content) == (206, content)
    assert reply.headers["content-range"] == f"bytes {sent}/10"


@pytest.mark.parametrize(
    "asked", [b"bytes=0-1,4-5", b"bytes=5-2", b"bytes=-", b"rows=1-2", b"bytes=\xb2-"]
)
async def test_other_ranges_are_ignored(http, asked):
    reply = await http.get(FILE, headers={b"range": asked})
    assert (reply.status_code, reply.content) == (200, DATA)


@pytest.mark.parametrize("asked", ["10-", "-0", "99999999999999999999999-"])
async def test_a_range_past_the_end_gives_the_size(http, asked):
    reply = await http.get(FILE, headers={"range": f"bytes={asked}"})
    assert (reply.status_code, reply.headers["content-range"]) == (416, "bytes */10")


@pytest.mark.parametrize(
    ("validator", "content"),
    [
        (ETAG, b"89"),
        ('"an-older-generation"', DATA),
        (f"W/{ETAG}", DATA),
        ('""', DATA),
        ("Wed, 21 Oct 2026 07:28:00 GMT", DATA),
    ],
)
async def test_only_the_current_strong_tag_keeps_a_range(http, validator, content):
    reply = await http.get(FILE, headers={"range": "bytes=8-", "if-range": validator})
    assert reply.content == content


@pytest.mark.parametrize(
    ("tags", "status"), [(ETAG, 304), (f'"x", W/{ETAG}', 304), ("*", 304), ('"x"', 200)]
)
async def test_a_cached_file_is_not_sent_again(http, tags, status):
    reply = await http.get(FILE, headers={"if-none-match": tags})
    assert (reply.status_code, reply.headers["etag"]) == (status, ETAG)


async def test_a_failure_before_any_data_is_an_http_error(http, backend):
    backend.script["OpenPackage"] = [opening(10), errors.DataLoss("damaged")]
    assert (await http.get(FILE)).json()["error"]["status"] == "DATA_LOSS"


@pytest.mark.parametrize(
    "rest",
    [
        pytest.param([errors.Unavailable("store down")], id="midway"),
        pytest.param([v1.FileChunk(data=b"56789"), errors.DataLoss("bad")], id="after-all-data"),
        pytest.param([], id="too-short"),
        pytest.param([v1.FileChunk(data=b"56789"), v1.FileChunk(data=b"!")], id="too-long"),
    ],
)
async def test_a_failure_mid_stream_cuts_the_connection(http, backend, rest):
    backend.script["OpenPackage"] = [opening(10, b"01234"), *rest]
    with pytest.raises(httpx.RemoteProtocolError):
        await http.get(FILE)


async def test_a_client_that_stops_reading_holds_the_service_back_then_cancels(http, backend):
    sent = 0

    def chunks(request):
        nonlocal sent
        yield opening(1000 * MIB)
        while sent < 1000:
            sent += 1
            yield v1.FileChunk(data=bytes(MIB))

    backend.script["OpenPackage"] = chunks
    async with http.stream("GET", FILE):
        before = None
        while sent != before:
            before = sent
            await asyncio.sleep(0.1)
        assert sent < 200
    await backend.last.ended.wait()


async def test_a_signature_is_the_token_and_is_never_logged(http, backend):
    with capture_logs() as logs:
        reply = await http.get(FILE, params={"signature": "s3cret"})
    assert reply.content == DATA
    assert backend.last.metadata["authorization"] == "Bearer s3cret"
    assert reply.headers["referrer-policy"] == "no-referrer"
    assert reply.headers["cache-control"] == "private, no-cache"
    assert FILE in str(logs)
    assert "s3cret" not in str(logs)


async def test_a_signature_opens_only_file_routes(anonymous, backend):
    reply = await anonymous.get(f"{API}/packages/p", params={"signature": "s3cret"})
    assert (reply.status_code, backend.calls) == (401, [])
