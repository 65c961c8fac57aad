from collections import Counter

import pytest
from aiohttp import web

from datadownload import v1
from datadownload_services.kinds.days import UTC_ZONE
from datadownload_services.sources.errors import Invalid
from tests.support.configured import DAY
from tests.support.scripted import page, paged
from tests.support.waiting import collect

CURSOR = paged('by = "cursor", next = "to"')
BY_OFFSET = paged('by = "offset", total = "all"')
UNPAGED = 'url = "/{date}"\nrows = "items"'
SERIES = 'columns = { at = "time", n = "integer" }\nsamples = true'
ENVELOPE = '[sources.api.envelope]\nempty = "code == `204`"\nfailed = "code"'
CLOCK_CHANGE = {"date": "2025-10-26", "zone": "Europe/Brussels"}


def samples(*clocks, day=DAY, **fields):
    return {"items": [{"at": f"{day} {clock}", "n": 0} for clock in clocks], **fields}


async def checked(source):
    kind, found = source.sources.offered.get("k"), Counter()
    unit = v1.Unit(kind="k", site="A", date=DAY, zone=UTC_ZONE)
    await collect(source.sources.of(kind).fetch_for_check(kind, unit, found))
    return {key.removeprefix("sources.api.kinds.k."): count for key, count in found.items()}


@pytest.mark.parametrize("how", ['by = "cursor", next = "to"', 'by = "link"'])
@pytest.mark.parametrize("end", [204, {"code": 204}, {"items": None}])
async def test_no_data_in_place_of_a_promised_page_is_refused(connect, api, how, end):
    first = web.json_response(page(1, to="b"), headers={"Link": "<?p=b>; rel=next"})
    api.replies = [first, web.Response(status=204) if end == 204 else end]

    with pytest.raises(Invalid, match="no data for page 2, which the one before promised") as bad:
        await (await connect(paged(how), tables=ENVELOPE)).rows("k")

    assert bad.value.retryable


@pytest.mark.parametrize(
    ("how", "replies"),
    [
        ('by = "cursor", next = "to"', [page(1, 2, to="b"), page()]),
        ('by = "cursor", next = "to"', [page(to="b"), {"items": None, "to": "c"}, page(1, 2)]),
        ('by = "cursor", next = "to", total = "all"', [page(1, 2, to="b", all=2), None]),
        ('by = "page"', [page(1, 2), None]),
        ('by = "offset"', [page(1, 2), {"items": None}]),
        ('by = "offset", total = "all"', [page(1, all=2), page(2)]),
        ('by = "offset", total = "all"', [page(1, all=0), page(2, all=0), page(all=0)]),
        ('by = "none", total = "all"', [page(1, 2, all=2)]),
    ],
)
async def test_pages_that_end_soundly_are_whole(connect, api, how, replies):
    api.replies = [reply or web.Response(status=204) for reply in replies]

    assert await (await connect(paged(how))).rows("k") == [(1,), (2,)]
    assert len(api.requests) == len(replies)


@pytest.mark.parametrize(
    ("mapping", "replies", "reason"),
    [
        (BY_OFFSET + '\nkey = ["n"]', [page(1, 2, all=4), page(2, 4, all=4)], "3 of 4 rows, since"),
        (BY_OFFSET, [page(1, 2, all=4), page(4, all=3)], "3 of 4 rows"),
        (paged('by = "none", total = "all"'), [page(1, all=2)], "1 of 2 rows"),
        (paged('by = "page", total_pages = "of"'), [page(of=2)], "0 of 2 pages; check .*first"),
    ],
)
async def test_fewer_rows_than_the_total_are_refused(connect, api, mapping, replies, reason):
    api.replies = [*replies, page()]

    with pytest.raises(Invalid, match=reason):
        await (await connect(mapping)).rows("k")


@pytest.mark.parametrize(
    ("key", "replies", "rows"),
    [
        ('key = ["n"]', [page(1, 1, all=3), page(2, all=3)], [1, 2]),
        ('key = ["n"]', [page(1, 2, all=4), page(2, 3, all=4), page(3, 4, all=4)], [1, 2, 3, 4]),
        ("", [page(1, 2, all=3), page(2, all=3)], [1, 2, 2]),
    ],
)
async def test_repeats_that_hide_no_row_are_let_through(connect, api, key, replies, rows):
    api.replies = replies
    source = await connect(paged('by = "page", total = "all"') + f"\n{key}")

    assert {n for (n,) in await source.rows("k")} == set(rows)
    assert not api.replies


@pytest.mark.parametrize("key", ["", '\nkey = ["at"]'])
@pytest.mark.parametrize(
    ("clock", "is_whole"), [("02:30", True), ("03:30", False), ("02:30+01:00", False)]
)
async def test_a_sample_on_two_pages_counts_twice_only_in_the_repeated_hour(
    connect, api, key, clock, is_whole
):
    pages = [("01:30", clock), (clock, "04:30"), ()]
    api.replies = [samples(*clocks, day=CLOCK_CHANGE["date"], all=4) for clocks in pages]
    source = await connect(BY_OFFSET + key, kind=SERIES)

    if is_whole:
        assert await source.rows("k", **CLOCK_CHANGE)
    else:
        with pytest.raises(Invalid, match="3 of 4 rows"):
            await source.rows("k", **CLOCK_CHANGE)


@pytest.mark.parametrize("rows", ["items[?n == `0`]", "items[].[@][]"])
async def test_an_item_on_two_pages_counts_once_where_rows_reshapes_them(connect, api, rows):
    pages = [("01:00", "02:00"), ("02:00", "04:00"), ()]
    api.replies = [samples(*clocks, all=4) for clocks in pages]
    paging = 'paging = { by = "page", total = "all", items = "items" }'
    source = await connect(f'url = "/{{date}}/{{page}}"\nrows = "{rows}"\n{paging}', kind=SERIES)

    with pytest.raises(Invalid, match="3 of 4 rows"):
        await source.rows("k")


async def test_a_file_that_is_listed_twice_does_not_stand_in_for_another(connect, api):
    api.replies = [page(1, 2, all=3), page(2, all=3), page()]
    mapping = BY_OFFSET + '\nkey = ["n"]\nfile.url = "/{row.n}"'

    with pytest.raises(Invalid, match="2 of 3 rows"):
        await (await connect(mapping, kind='storage = "files"')).parts("k")


@pytest.mark.parametrize("mapping", [CURSOR, UNPAGED, paged('by = "link"')])
@pytest.mark.parametrize(
    "sign",
    [
        {"next": "b"},
        {"cursor": "b"},
        {"nextPageToken": "b"},
        {"has_more": True},
        {"@odata.nextLink": "/more"},
        {"meta": {"page": {"totalPages": 2}}},
        {"_links": {"next": {"href": "/more"}}},
        {"links": [{"rel": "next", "href": "/more"}]},
    ],
    ids=str,
)
async def test_an_unread_sign_that_more_follows_is_refused(connect, api, mapping, sign):
    api.replies = [page(1, **sign)]

    with pytest.raises(Invalid, match=r"that more follows; .*kinds\.k\.paging"):
        await (await connect(mapping)).rows("k")


@pytest.mark.parametrize(
    ("mapping", "replies"),
    [
        (CURSOR, [page(1)]),
        (CURSOR, [page(1, to=None, cursor="a")]),
        (CURSOR, [page(to="b"), page(1, cursor="b")]),
        (CURSOR, [page(1, cursor="a", hasMore=False)]),
        (UNPAGED, [page(1, next=None, nextPage=0, cursor="", total=288, totalPages=1)]),
        (UNPAGED, [page(1, next="2025-03-11", next_update="soon", cursor={"size": 9})]),
        (UNPAGED, [{"items": [{"n": 1, "next": "b"}]}]),
        (paged('by = "none"'), [page(1, next="/tomorrow")]),
    ],
)
async def test_a_last_page_need_not_say_that_it_is(connect, api, mapping, replies):
    api.replies = replies

    assert await (await connect(mapping)).rows("k") == [(1,)]


@pytest.mark.parametrize(
    ("first", "replies"),
    [
        (1, [page(2, page=2), page()]),
        (1, [page(2, totalCount=2), page()]),
        (1, [page(2, first=False), page()]),
        (2, [page(2, previous="/d?p=1"), page()]),
        (1, [page(total=1)]),
        (0, [page(total=1)]),
    ],
)
async def test_a_skipped_page_that_the_reply_hints_at_is_refused(connect, api, first, replies):
    api.replies = [*replies, page(1)]

    with pytest.raises(Invalid, match=rf"rows on page {abs(first - 1)}, .*paging\.first"):
        await (await connect(paged(f'by = "page", first = {first}'))).rows("k")


async def test_only_source_check_looks_before_the_first_page_without_cause(connect, api):
    api.replies = [page(2), page(), page(2), page(), page(1)]
    source = await connect(paged('by = "page"'))

    await source.rows("k")
    with pytest.raises(Invalid, match="rows on page 0"):
        await checked(source)
    assert [request.query["p"] for request in api.requests] == list("12120")


@pytest.mark.parametrize("before", [page(), page(1), page(2), page(1, 2), {"error": 1}, 400, 500])
async def test_a_page_0_with_nothing_new_is_no_skipped_page(connect, api, before):
    answer = web.Response(status=before) if isinstance(before, int) else before
    api.replies = [page(1), page(2), page(), answer]

    assert await checked(await connect(paged('by = "page"'))) == {"rows": 2}


async def test_source_check_learns_how_much_each_expression_found(connect, api):
    api.replies = [page(1, 2, to="b", all=3), page(3, all=3), page(1, all=1)]
    source = await connect(
        'url = "/{date}?p={cursor}"\nrows = "items[?n > `1`]"\n'
        'paging = { by = "cursor", next = "to", total = "all", items = "items" }'
    )

    keys = ("rows", "paging.items", "paging.next", "paging.total")
    assert await checked(source) == dict(zip(keys, (2, 3, 1, 2), strict=True))
    assert await checked(source) == dict(zip(keys, (0, 1, 0, 1), strict=True))
