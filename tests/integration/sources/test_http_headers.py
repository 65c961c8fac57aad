import gzip
import json
import random
import time
import zlib
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web

from datadownload_services.sources.errors import Invalid, Rejected, SourceError
from tests.support.scripted import page, paged

UNPAGED = 'url = "/{site}/{date}"\nrows = "items"'
# Several chunks, packed or not.
LOG = random.Random(0).randbytes(1_200_000) + bytes(3_000_000)
PACKED = gzip.compress(LOG, 1)


def encoded(body, name="", coding="gzip", **headers):
    disposition = {"Content-Disposition": f'attachment; filename="{name}"'} if name else {}
    return web.Response(body=body, headers={"Content-Encoding": coding, **disposition, **headers})


@pytest.fixture
def download(connect, api):
    async def download(*replies, url="/{site}/{date}"):
        api.replies = list(replies)
        return (await (await connect(f'url = "{url}"', kind='storage = "file"')).file("k"))[1]

    return download


@pytest.fixture
def far_east(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("headers", "target"),
    [
        (['<e?p=2>; rel="next last"'], "/v1/e?p=2"),
        (["<?p=2>;REL = Next"], "/v1/d?p=2"),
        (['</a>; rel=prev, </e?ids=1,2;3>; title="a, <b>; rel=\\"c\\""; rel=next'], "/e?ids=1,2;3"),
        (['</a>; title="x; rel=next", </e>; crossorigin; rel="next"'], "/e"),
        (['</a>; rel="first"', '</e>; rel="next"'], "/e"),
        (["</a>; rel=prev; rel=next, </b>; rel=next-archive, </e>; rel=next"], "/e"),
        (['</a>; rel=next; anchor="/other", </e>; rel=next'], "/e"),
        (["</e%2Ff?s=a%2Fb%3d%7E+c&q[]=%3A>; rel=next"], "/e%2Ff?s=a%2Fb%3d%7E+c&q[]=%3A"),
        (["</e?at=08 00>; rel=next"], "/e?at=08%2000"),
    ],
)
async def test_the_next_link_is_found_and_sent_back_as_it_is(connect, api, headers, target):
    api.replies = [web.json_response(page(1), headers=[("Link", h) for h in headers]), page(2)]

    assert await (await connect(paged('by = "link"'))).rows("k") == [(1,), (2,)]
    assert api.targets[1] == target


async def test_a_relative_link_keeps_the_escapes_of_its_base(connect, api):
    api.replies = [web.json_response(page(1), headers={"Link": "<more>; rel=next"}), page(2)]

    await (await connect(UNPAGED + '\npaging.by = "link"')).rows("k", "a/b")

    assert api.targets[1] == "/v1/a%2Fb/more"


async def test_a_next_link_that_cannot_be_read_is_not_the_end(connect, api):
    api.replies = [web.json_response(page(1), headers={"Link": "/more; rel=next"})]

    with pytest.raises(Invalid, match="Link header"):
        await (await connect(paged('by = "link"'))).rows("k")


@pytest.mark.parametrize(
    ("text", "encoding", "declared"),
    [
        ("状态", "gbk", "GBK"),
        ("朱镕基", "gbk", '"gb2312"'),
        ("表示①", "cp932", "Shift_JIS"),
        ("café €", "cp1252", "ISO-8859-1"),
        ("café", "utf-8", "ISO-8859-1"),
        ("café", "utf-16", "utf-16"),
        ("café", "utf-16-be", "utf-16"),
        ("café", "utf-8-sig", "gbk"),
        ("café", "utf-8", "utf8mb4"),
        ("café", "utf-8", "hex"),
    ],
)
async def test_json_is_read_in_its_charset(connect, api, text, encoding, declared):
    body = json.dumps(page(text), ensure_ascii=False).encode(encoding)
    headers = {"Content-Type": f"application/json; charset={declared}"}
    api.replies = [web.Response(body=body, headers=headers)]

    assert await (await connect(UNPAGED, kind='columns = { n = "text" }')).rows("k") == [(text,)]


@pytest.mark.parametrize(
    "form",
    [
        "%a, %d %b %Y %H:%M:%S GMT",
        "%A, %d-%b-%y %H:%M:%S GMT",
        "%a %b %e %H:%M:%S %Y",
        "%a, %d %b %Y %H:%M:%S -0000",
        "%Y-%m-%dT%H:%M:%SZ",
    ],
)
async def test_a_date_in_retry_after_is_the_same_in_any_zone(connect, api, far_east, form):
    date = (datetime.now(UTC) + timedelta(minutes=30)).strftime(form)
    api.replies = [web.Response(status=429, headers={"Retry-After": date})]

    with pytest.raises(SourceError) as failure:
        await (await connect(UNPAGED)).rows("k")

    assert failure.value.retry_after == pytest.approx(1800, abs=60)


async def test_203_is_as_good_as_200(connect, api):
    api.replies = [web.json_response(page(1), status=203)]

    assert await (await connect(UNPAGED)).rows("k") == [(1,)]


async def test_a_gz_that_is_only_labelled_as_encoded_keeps_its_bytes(download):
    moved = web.Response(status=302, headers={"Location": "/store/a.gz?signature=1"})
    chunked = encoded(PACKED, "a.gz")
    chunked.enable_chunked_encoding()

    assert await download(encoded(PACKED, "logs.tar.gz")) == PACKED
    assert await download(encoded(PACKED, "LOGS.TGZ", "x-gzip")) == PACKED
    assert await download(encoded(PACKED), url="/{site}/{date}.gz") == PACKED
    assert await download(moved, encoded(PACKED)) == PACKED
    assert await download(encoded(PACKED, **{"Content-Type": "application/gzip"})) == PACKED
    assert await download(chunked) == PACKED


async def test_the_listing_may_name_the_gz(connect, api):
    api.replies = [{"items": [{"id": 1, "name": "a.gz"}]}, encoded(PACKED)]
    mapping = UNPAGED + '\nkey = ["id"]\nfile.url = "/{row.id}"'
    source = await connect(mapping, kind='storage = "files"')

    [part] = await source.parts("k")
    assert await source.file("k", file=part.listing.files[0]) == ("a.gz", PACKED)


async def test_a_file_that_really_is_encoded_is_decoded(download):
    twice = gzip.compress(PACKED, 1)

    assert await download(encoded(PACKED)) == LOG
    assert await download(encoded(PACKED, "a.log"), url="/{site}/{date}.gz") == LOG
    assert await download(encoded(PACKED + PACKED + bytes(9), "a.log")) == LOG + LOG
    assert await download(encoded(zlib.compress(LOG), "a.log", "deflate")) == LOG
    assert await download(encoded(zlib.compress(LOG, wbits=-15), "a.log", "deflate")) == LOG
    assert await download(encoded(twice, "a.gz")) == PACKED
    assert await download(encoded(twice, "a.gz", "gzip, gzip")) == PACKED
    assert await download(encoded(b"text", "a.log", "UTF-8")) == b"text"


@pytest.mark.parametrize("end", [5, 50_000, -4])
async def test_an_encoding_that_breaks_off_is_tried_again(download, end):
    without_length = encoded(PACKED[:end], "a.gz")
    without_length.enable_chunked_encoding()

    for reply in (encoded(PACKED[:end], "a.log"), without_length):
        with pytest.raises(SourceError, match="cut off") as failure:
            await download(reply)
        assert failure.value.retryable


async def test_an_encoding_that_cannot_be_undone_is_refused(download):
    with pytest.raises(Invalid, match="not the gzip that it says"):
        await download(encoded(b"plain", "a.log"))
    with pytest.raises(Invalid, match="as br"):
        await download(encoded(b"packed", "a.log", "br"))


async def test_an_encoded_web_page_is_not_taken_for_a_gz(download):
    sign_in = encoded(gzip.compress(b"<html>Sign in"), **{"Content-Type": "text/html"})

    with pytest.raises(Rejected, match="a web page"):
        await download(sign_in, url="/{site}/{date}.gz")
