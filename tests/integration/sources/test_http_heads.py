"""Large and broken heads of replies, written byte by byte."""

import asyncio

import pytest

from datadownload_services.sources.errors import SourceError
from datadownload_services.sources.http.faults import MAX_HEADER_BYTES, MAX_HEADERS

BODY = b'{"items": [{"n": 1}], "token": "t"}'
ROWS = 'url = "/{site}/{date}"\nrows = "items"'
LONG, TOO_LONG = (b"s3cret" + b"x" * size for size in (MAX_HEADER_BYTES - 50, MAX_HEADER_BYTES))


def reply(*headers, reason=b"OK"):
    lines = [b"HTTP/1.1 200 " + reason, *headers, b"Content-Length: %d" % len(BODY)]
    return b"\r\n".join([*lines, b"", BODY])


def cookies(count):
    return [b"Set-Cookie: c%d=s3cret" % number for number in range(count)]


@pytest.fixture
async def api():
    """Gives every request the same bytes."""

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(server.reply)
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        server.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        yield server


@pytest.fixture(params=["rows", "file", "sign-in"])
def fetch(request, connect, api):
    async def fetch(answer):
        api.reply = answer.replace(b"\r\n", b"\r\nConnection: close\r\n", 1)
        if request.param == "file":
            source = await connect('url = "/{site}/{date}"', kind='storage = "file"')
            assert (await source.file("k"))[1] == BODY
        else:
            sign_in = 'sign_in = { url = "/in", method = "GET", token = "token" }'
            source = await connect(ROWS, source=sign_in if request.param == "sign-in" else "")
            assert await source.rows("k") == [(1,)]

    return fetch


@pytest.mark.parametrize(
    "answer",
    [
        reply(b"Set-Cookie: a=" + LONG, b"Content-Security-Policy: " + LONG),
        reply(*cookies(MAX_HEADERS - 2)),
        reply(reason=LONG),
    ],
    ids=["long headers", "many headers", "long status line"],
)
async def test_a_large_head_is_read(fetch, answer):
    await fetch(answer)


@pytest.mark.parametrize(
    ("answer", "cause", "retryable"),
    [
        (reply(b"Set-Cookie: a=" + TOO_LONG), "a header .* more than 128 KiB", False),
        (reply(TOO_LONG + b": a"), "a header .* more than 128 KiB", False),
        (reply(reason=TOO_LONG), "a status line of more than 128 KiB", False),
        (reply(*cookies(MAX_HEADERS - 1)), "more than 256 headers", False),
        (b"SSH-2.0-s3cret\r\n\r\n", "is not valid HTTP", True),
    ],
    ids=["value", "name", "status line", "count", "another protocol"],
)
async def test_a_head_that_cannot_be_read_is_named_but_not_quoted(fetch, answer, cause, retryable):
    with pytest.raises(SourceError, match=cause) as failure:
        await fetch(answer)

    assert failure.value.retryable == retryable
    assert "s3cret" not in f"{failure.value} {failure.value.detail}"


@pytest.mark.parametrize(
    "ending",
    [b"0\r\nA: %b\r\n\r\n" % TOO_LONG, b"no size\r\n"],
    ids=["long trailer", "bad chunk"],
)
async def test_a_body_that_cannot_be_parsed_does_not_hang(connect, api, ending):
    # The first chunk is too large to arrive with the head in one read.
    chunk = b"100000\r\n" + bytes(0x100000) + b"\r\n"
    api.reply = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunk + ending

    with pytest.raises(SourceError, match="a chunk or a trailer"):
        await (await connect(ROWS, source="timeout = 1")).rows("k")
