import json
from urllib.parse import parse_qsl

import pytest
from aiohttp import web

from datadownload_services.runtime.settings import StartupError
from datadownload_services.sources.errors import Invalid, Rejected, SourceError
from tests.support.scripted import page, paged

HOSTILE = '../o\'Brien "A"/..?x=1&y=%2F#{site}'
ENVELOPE = """
[sources.api.envelope]
expired = "code == `401`"
empty = "code == `204`"
missing = "code == `404`"
retry = "code == `503`"
failed = "code != `0`"
message = "msg"
"""
SIGN_IN = """
[sources.api.sign_in]
url = "/login"
body = { user = "u", password = "{env.PASSWORD}" }
token = "token"
"""


@pytest.mark.parametrize(
    ("how", "replies", "asked"),
    [
        ('by = "page", total = "all"', [page(1, 2, all=3), page(3, all="3")], ["1", "2"]),
        ('by = "page", first = 0, total_pages = "of"', [page(1, of=2), page(2, 3, of=2)], "01"),
        ('by = "page"', [page(1, 2), page(3), page()], "123"),
        ('by = "offset", total = "all"', [page(1, 2, all=3), page(3, all=3)], "02"),
        (
            'by = "cursor", next = "to"',
            [page(1, to="a b"), page(to=7), page(2, 3)],
            [None, "a b", "7"],
        ),
    ],
)
async def test_every_page_is_asked_for_once(connect, api, how, replies, asked):
    api.replies = replies

    assert await (await connect(paged(how))).rows("k") == [(1,), (2,), (3,)]
    assert [request.query.get("p") for request in api.requests] == list(asked)


@pytest.mark.parametrize("total", ['total = "all"', 'total_pages = "of"'])
async def test_a_first_page_without_rows_is_no_data(connect, api, total):
    api.replies = [page(all=0, of=1), {"items": None}]
    source = await connect(paged(f'by = "page", {total}'))

    assert await source.parts("k") == await source.parts("k") == []


@pytest.mark.parametrize(
    ("total", "replies", "reason"),
    [
        ('total = "all"', [page(1, all=5), page(all=0)], "ended after 1 of 5 rows"),
        ('total = "all"', [page(all=5)], "ended after 0 of 5 rows"),
        ('total = "all"', [page(1, all=5), web.Response(status=204)], "ended after 1 of 5 rows"),
        ('total_pages = "of"', [page(1, of=3), page(of=3)], "ended after 1 of 3 pages"),
        ('total = "all"', [page(1, all=2), page(1, all=2)], "page does not advance"),
        ('total = "all"', [page(1, count=1)], r"no whole number at all \(.*k.paging.total\)"),
    ],
)
async def test_pages_that_fall_short_are_a_failure(connect, api, total, replies, reason):
    api.replies = replies

    with pytest.raises(Invalid, match=reason):
        await (await connect(paged(f'by = "page", {total}'))).rows("k")


async def test_credentials_follow_neither_a_link_nor_a_redirect_to_another_origin(
    connect, api, new_script
):
    other = await new_script()
    api.replies = [
        web.json_response(page(1), headers={"Link": '</v1/d?c=2>; rel="next", </z>; rel="last"'}),
        web.Response(status=302, headers={"Location": f"{other.url}/signed?s=a%2Fb"}),
    ]
    other.replies = [
        web.json_response(page(2), headers={"Link": f'<{other.url}/more>; rel="next"'}),
        page(3),
    ]
    source = 'token = "t"\ntoken_header = "X-Key"\nheaders.X-Tenant = "{env.PASSWORD}"'

    assert await (await connect(paged('by = "link"'), source)).rows("k") == [(1,), (2,), (3,)]
    assert api.targets[1:] + other.targets == ["/v1/d?c=2", "/signed?s=a%2Fb", "/more"]
    sent = [
        (r.headers.get("X-Key"), r.headers.get("X-Tenant")) for r in api.requests + other.requests
    ]
    assert sent == [("t", "hunter2")] * 2 + [(None, None)] * 2


async def test_a_password_is_not_redirected_to_another_origin(connect, api, new_script):
    other = await new_script()
    api.replies = [web.Response(status=307, headers={"Location": other.url})]

    with pytest.raises(Rejected, match="to another host"):
        await (await connect(paged('by = "page"'), tables=SIGN_IN)).rows("k")

    assert not other.requests


async def test_a_serial_stays_a_value_in_a_path_a_query_a_form_and_json(connect, api):
    api.replies = [page(), page(), page()]
    rows = 'rows = "items"\nurl = "/s/{site}/{date:%Y/%m/%d}?sn={site}&to={end}"\n'
    await (await connect(rows + 'form = { sn = "{site}" }')).rows("k", HOSTILE, zone="+05:30")
    await (await connect(rows + 'body.q = { sn = ["{site}"], t = "{start:epoch}" }')).rows(
        "k", HOSTILE
    )
    await (await connect(rows)).rows("k", "..")

    form, body, dots = api.requests
    assert form.rel_url.parts == ("/", "v1", "s", HOSTILE, "2025", "03", "10")
    assert dict(form.query) == {"sn": HOSTILE, "to": "2025-03-10T18:30:00Z"}
    assert parse_qsl(api.bodies[0].decode()) == [("sn", HOSTILE)]
    assert json.loads(api.bodies[1]) == {"q": {"sn": [HOSTILE], "t": 1741564800}}
    assert (form.method, body.content_type, dots.method) == ("POST", "application/json", "GET")
    assert dots.raw_path.startswith("/v1/s/%2E%2E/2025/")


async def test_rows_may_be_arrays_at_the_root_with_times_in_any_form(connect, api):
    api.replies = [[["10/03/2025 07:00", 1741590000500, "07:30", "1500"], ["soon", None, "", None]]]
    kind = 'columns = { a = "time", b = "time", c = "time", kw = "number" }'
    mapping = """
        url = "/d/{date}"
        rows = "@"
        columns.a = { from = "[0]", time_format = "%d/%m/%Y %H:%M", time_zone = "Asia/Tokyo" }
        columns.b = { from = "[1]", time_format = "epoch_ms" }
        columns.c = { from = "[2]", time_format = "%H:%M" }
        columns.kw = { from = "[3]", scale = 0.001 }
    """

    assert await (await connect(mapping, kind=kind)).rows("k") == [
        (
            "2025-03-10T07:00:00+09:00",
            "2025-03-10T07:00:00.500000+00:00",
            "2025-03-10T07:30:00",
            1.5,
        ),
        ("soon", None, "", None),
    ]


@pytest.mark.parametrize(
    ("reply", "error", "retryable"),
    [
        ({"code": 503, "msg": "busy"}, SourceError, True),
        ({"code": 7, "msg": "no licence"}, Rejected, False),
        ({"code": 401, "msg": "bad key"}, Rejected, False),
    ],
)
@pytest.mark.parametrize("kind", ['columns = { n = "integer" }', 'storage = "file"'])
async def test_an_error_inside_a_200_is_never_data(connect, api, kind, reply, error, retryable):
    api.replies = [reply]
    mapping = 'url = "/{date}"' + '\nrows = "items"' * ("columns" in kind)

    with pytest.raises(error, match=reply["msg"]) as failure:
        await (await connect(mapping, kind=kind, tables=ENVELOPE)).parts("k")

    assert failure.value.retryable == retryable


async def test_no_data_is_only_what_the_settings_say(connect, api):
    api.replies = [{"code": 204}, web.Response(status=404), {"code": 0, "results": None}]
    mapping = 'url = "/{date}"\nrows = "result.items"'
    source = await connect(mapping, "empty_statuses = [404]", tables=ENVELOPE)

    assert await source.parts("k") == await source.parts("k") == []
    with pytest.raises(
        Invalid, match=r"no list at result.items \(sources.api.kinds.k.rows\)"
    ) as bad:
        await source.parts("k")
    assert bad.value.detail == "it looked in {code, results: null}"


async def test_a_refused_token_is_renewed_for_a_file_too(connect, api):
    api.replies = [
        {"code": 0, "token": "first"},
        web.Response(status=401),
        {"code": 0, "token": "second"},
        {"code": 401},
        {"code": 0, "token": "third"},
        web.Response(body=b"log"),
    ]
    source = await connect('url = "/{date}"', kind='storage = "file"', tables=ENVELOPE + SIGN_IN)

    assert await source.file("k") == ("k", b"log")
    tokens = [request.headers.get("Authorization") for request in api.requests]
    assert tokens == [None, "Bearer first", None, "Bearer second", None, "Bearer third"]


@pytest.mark.parametrize(
    "refusal", [{"code": 404, "msg": "hunter2 is wrong"}, web.Response(status=404), {"code": 0}]
)
async def test_a_failed_sign_in_is_not_repeated_nor_taken_for_an_unknown_site(
    connect, api, refusal
):
    api.replies = [refusal]
    sites = '[sources.api.sites]\nurl = "/{site}"'
    source = await connect(paged('by = "page"'), tables=ENVELOPE + SIGN_IN + sites)

    for _ in range(3):
        with pytest.raises(Rejected, match="signing in failed") as failure:
            await source.site("A")
        assert "hunter2" not in str(failure.value)
    assert len(api.requests) == 1


async def test_sites_are_mapped_too(connect, api):
    plant = {"tz": "+05:45", "units": [{"id": 7, "kind": {"no": 2}}]}
    api.replies = [{"code": 0, "hits": [plant]}, {"code": 0, "hits": []}, {"code": 404}]
    sites = """
        [sources.api.sites]
        url = "/plants?q={site}"
        record = "hits[0]"
        zone = "tz"
        devices = "units"
        device = "id"
        dev_type = "kind.no"
    """
    source = await connect(paged('by = "page"'), tables=ENVELOPE + sites)

    found = await source.site("A")
    assert (found.zone.name, [(d.serial, d.dev_type) for d in found.devices]) == (
        "+05:45",
        [("7", 2)],
    )
    assert await source.site("B") is await source.site("C") is None


async def test_a_declared_list_of_files_is_listed_and_then_fetched(connect, api):
    api.replies = [{"items": [{"id": "a/1", "title": "wave.dat"}]}, web.Response(body=b"\0\1")]
    mapping = """
        url = "/{date}"
        rows = "items"
        key = ["id"]
        columns.name = "title"
        file.url = "/files/{row.id}"
    """
    source = await connect(mapping, kind='storage = "files"')

    [part] = await source.parts("k")
    assert await source.file("k", file=part.listing.files[0]) == ("wave.dat", b"\0\1")
    assert api.targets[1] == "/v1/files/a%2F1"


async def test_pages_are_counted_by_their_items_where_rows_flattens_them(connect, api):
    api.replies = [{"data": [page(1, 2), page()], "all": 3}, {"data": [page(3)], "all": 3}]
    mapping = 'url = "/{date}?p={offset}"\nrows = "data[].items[]"\n'
    mapping += 'paging.by = "offset"\npaging.total = "all"\n'

    with pytest.raises(StartupError, match=r"paging\.items: is needed"):
        await connect(mapping)
    source = await connect(mapping + 'paging.items = "data"')

    assert await source.rows("k") == [(1,), (2,), (3,)]
    assert [request.query["p"] for request in api.requests] == ["0", "2"]


@pytest.mark.parametrize(
    ("more", "link", "reason"),
    [
        ("", '</more>; rel="next"', "links to a next page"),
        ("", '<http://127.0.0.1:port/>; rel="next"', "not a URL"),
    ],
)
async def test_a_mapping_that_would_lose_rows_fails(connect, api, more, link, reason):
    api.replies = [web.json_response(page(1, 2), headers={"Link": link})]

    with pytest.raises(Invalid, match=reason):
        await (await connect(f'url = "/{{date}}"\nrows = "items"\n{more}')).rows("k")


async def test_a_web_page_is_not_taken_for_a_file(connect, api):
    bodies = ["<!DOCTYPE html><title>Sign in</title>", "log"]
    api.replies = [web.Response(text=body, content_type="text/html") for body in bodies]
    source = await connect('url = "/{date}"', kind='storage = "file"')

    with pytest.raises(Rejected, match="a web page in place of the file"):
        await source.file("k")
    assert await source.file("k") == ("k", b"log")


async def test_a_sign_in_needs_no_envelope(connect, api):
    api.replies = [{"token": "t"}, page(1, code=0)]
    source = await connect('url = "/{date}"\nrows = "items"', tables=ENVELOPE + SIGN_IN)

    assert await source.rows("k") == [(1,)]


async def test_a_secret_from_a_variable_is_plain_text_and_blanked_in_any_form(
    connect, api, monkeypatch
):
    monkeypatch.setenv("DATADOWNLOAD_SOURCES__API__SIGN_IN__BODY__KEY", "a+{b}/=")
    api.replies = [{"code": 1, "msg": "not a+{b}/= or a%2B%7Bb%7D%2F%3D"}]
    source = await connect('url = "/{date}"\nrows = "items"', tables=ENVELOPE + SIGN_IN)

    with pytest.raises(Rejected, match=r"not \*\*\* or \*\*\*$"):
        await source.rows("k")
    assert json.loads(api.bodies[0])["key"] == "a+{b}/="
