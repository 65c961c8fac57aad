import pytest

from datadownload_services.sources.columns import TableMapping
from datadownload_services.sources.errors import Invalid
from tests.support.configured import DAY

KIND = 'columns = { at = "time", kw = "number", soc = "number" }'
TIMES = [f"{DAY}T0{hour}:00:00" for hour in (1, 2, 3)]
ROWS, ARRAYS = 'rows = "at"', 'arrays = "@"'


@pytest.fixture
def read(connect, api):
    async def read(mapping, reply, tables=""):
        api.replies = [reply]
        source = await connect(f'url = "/{{site}}/{{date}}"\n{mapping}', kind=KIND, tables=tables)
        return await source.rows("k")

    return read


@pytest.fixture
def read_power(configure, api):
    async def read_power(expression, reply):
        api.replies = [{"at": TIMES, **reply}]
        source = await configure(
            f'[sources.api]\nurl = "{api.url}"\n[sources.api.kinds.power-flow]\n'
            f'url = "/{{site}}/{{date}}"\n{ARRAYS}\n'
            f'columns = {{ deviceTime = "at", powerFhp = "{expression}" }}'
        )
        return [row[1] for row in await source.rows("power-flow")]

    return read_power


@pytest.fixture
def given(monkeypatch):
    """The columns that reach the table."""
    labels, parts = set(), TableMapping.parts

    def noting(self, columns, *arguments):
        labels.update(columns)
        return parts(self, columns, *arguments)

    monkeypatch.setattr(TableMapping, "parts", noting)
    return labels


@pytest.mark.parametrize(
    ("mapping", "reply"),
    [
        (ROWS, {"at": None, "message": "quota spent"}),
        (ROWS, {"at": None, "success": False}),
        (ARRAYS, {"at": None, "kw": None, "code": 429}),
        ('rows = "data[].points[]"', {"data": None, "code": 429}),
        ('rows = "data[].points[]"', {"data": [{"points": None, "error": "timeout"}]}),
        (ROWS + '\npaging = { by = "none", total = "all" }', {"at": None, "all": 3}),
    ],
)
async def test_a_null_list_beside_anything_else_is_refused(read, mapping, reply):
    with pytest.raises(Invalid, match=r"it is null.* sources\.api\.envelope\.failed"):
        await read(mapping, reply, '[sources.api.envelope]\nretry = "busy"')


@pytest.mark.parametrize("form", [ROWS, ARRAYS])
@pytest.mark.parametrize(
    ("more", "fields"),
    [
        ("", {}),
        ("", {"kw": None, "error": "", "meta": {"notes": []}}),
        ('[sources.api.envelope]\nfailed = "code != `0`"', {"code": 0}),
        ('[sources.api.envelope]\nempty = "code == `7`"', {"code": 7}),
        ('paging = { by = "none", total = "all" }', {"all": 0, "code": 0}),
    ],
)
async def test_a_null_list_that_is_plainly_no_error_is_no_data(read, form, more, fields):
    assert await read(form, {"at": None, **fields}, more) == []


@pytest.mark.parametrize("mapping", ['rows = "result.items"', 'arrays = "result"'])
async def test_a_null_above_the_list_names_the_key_that_settles_it(read, mapping):
    with pytest.raises(Invalid, match=r"envelope\.empty"):
        await read(mapping, {"result": None, "message": "quota"})


@pytest.mark.parametrize(
    "mapping",
    [
        'rows = "data[].pionts[]"',
        'rows = "data[?id == `1`].pionts[]"',
        'rows = "data[*].points[*].vaule[]"',
        'arrays = "data[0]"\ncolumns.at = "points[].tz"',
    ],
)
async def test_an_inner_field_that_no_item_has_is_refused(read, mapping):
    with pytest.raises(Invalid, match="no item has the field"):
        await read(mapping, {"data": [{"id": 1, "points": [{"ts": TIMES[0]}]}]})


@pytest.mark.parametrize(
    ("rows", "data"),
    [
        ("data[].points[]", []),
        ("data[].points[]", [{"points": []}, {"id": 2}]),
        ("data[?id == `1`].points[]", [{"id": 2}]),
        ("data[?kw != `null`]", [{"kw": None}, {}]),
        ("data[].points[] || `[]`", [{"id": 1}]),
    ],
)
async def test_items_without_rows_are_no_data(read, rows, data):
    assert await read(f'rows = "{rows}"', {"data": data, "code": 0}) == []


@pytest.mark.parametrize("key", ["", '\nkey = ["at"]'])
@pytest.mark.parametrize(
    "arrays", [{"kw": [1, 2]}, {"kw": [1, 2, 3, 4]}, {"kw": [None]}, {"at": [], "kw": [1]}]
)
async def test_arrays_of_unequal_length_are_refused(read, key, arrays):
    with pytest.raises(Invalid, match=r"columns\.kw has \d values for \d rows"):
        await read(ARRAYS + key, {"at": TIMES, **arrays})


@pytest.mark.parametrize(
    ("expression", "power"),
    [
        ("power[].value", [{"value": 1}, {"value": None}, {"value": 3}]),
        ("power[*].value", [{"value": 1}, {}, {"value": 3}]),
        ("power[]", [1, None, 3]),
        ("power[*][1]", [[0, 1], None, [0, 3]]),
        ("power.*.value", {"a": {"value": 1}, "b": {"value": None}, "c": {"value": 3}}),
        ("power[?id].values[]", [{"values": [9]}, {"id": "pv", "values": [1, None, 3]}]),
        ("power[].pv[]", [{"load": [9]}, {"pv": [1, None, 3]}]),
    ],
)
async def test_a_null_in_a_projection_keeps_its_place(read, read_power, expression, power):
    rows = await read(f'{ARRAYS}\ncolumns.kw = "{expression}"', {"at": TIMES, "power": power})

    assert [kw for _, kw, _ in rows] == [1, None, 3]
    assert await read_power(expression, {"power": power}) == [1, None, 3]


async def test_power_flow_pads_an_array_unless_the_gap_may_be_inside_it(read_power):
    assert await read_power("power[].v", {"power": [{}, {"v": 2}]}) == [None, 2, None]
    with pytest.raises(Invalid, match="2 values for 3 rows"):
        await read_power("power[].v[]", {"power": [{"v": [1]}, {"v": None}, {"v": [3]}]})


@pytest.mark.parametrize("key", ["", '\nkey = ["at"]'])
@pytest.mark.parametrize(
    ("expression", "fields", "is_found"),
    [
        ("kw", {"kw": None}, True),
        ("kw", {"kW": 1}, False),
        ("data.kw", {"data": None}, True),
        ("data.kw", {"data": {"kw": None}}, True),
        ("data.kw", {"data": {"kW": 1}}, False),
        ("data[1]", {"data": [0, None]}, True),
        ("data[1]", {"data": [0]}, False),
        ("kw || kW", {"kw": None}, True),
        ("kw || kW", {}, False),
        ("to_number(kw)", {"kw": "n/a"}, True),
        ("data[?id == 'kw'].v | [0]", {"data": [{"id": "kw", "v": None}]}, True),
        ("data[?id == 'kw'].v | [0]", {"data": [{"id": "kW", "v": 1}]}, False),
    ],
)
async def test_a_column_that_no_row_has_is_left_out(read, given, key, expression, fields, is_found):
    reply = {"at": [{"at": TIMES[0], "soc": 5}, {"at": TIMES[1], **fields}]}

    rows = await read(f'{ROWS}\ncolumns.kw = "{expression}"{key}', reply)

    assert rows == [(TIMES[0], None, 5), (TIMES[1], None, None)]
    assert ("kw" in given) == is_found


@pytest.mark.parametrize(
    ("expression", "fields", "is_found"),
    [
        ("kw", {}, False),
        ("kw", {"kw": []}, False),
        ("kw", {"kw": None}, True),
        ("kw", {"kw": [None] * 3}, True),
        ("kw[].v", {"kw": [{"v": None}] * 3}, True),
        ("kw[].v", {"kw": [{"V": 1}] * 3}, False),
        ("map(&v, kw)", {"kw": [{"V": 1}] * 3}, False),
    ],
)
async def test_an_array_that_is_absent_is_left_out(read, given, expression, fields, is_found):
    reply = {"at": TIMES, "soc": [5] * 3, **fields}

    rows = await read(f'{ARRAYS}\ncolumns.kw = "{expression}"', reply)

    assert rows == [(time, None, 5) for time in TIMES]
    assert ("kw" in given) == is_found
