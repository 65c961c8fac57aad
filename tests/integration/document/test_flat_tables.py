import pytest

from datadownload import v1
from tests.support.content import UpdateLog

SQL_TYPES = {
    v1.COLUMN_TYPE_TEXT: "bytea",
    v1.COLUMN_TYPE_NUMBER: "float8",
    v1.COLUMN_TYPE_INTEGER: "int8",
    v1.COLUMN_TYPE_LOCAL_TIME: "timestamp",
    v1.COLUMN_TYPE_UTC_TIME: "timestamptz",
}


@pytest.mark.parametrize("kind", ["power-flow", "mqtt-log", "event-alarm", "update-log"])
async def test_a_flat_tables_columns_have_the_types_that_they_state(core, kind):
    flat = core.kinds.get(kind).flat
    expressions = [column.sql for column in flat.columns]

    async with core.stack.postgres.acquire() as connection:
        query = await connection.prepare(flat.select(expressions))
        types = [attribute.type.name for attribute in query.get_attributes()]

    assert types == [SQL_TYPES[column.type] for column in flat.columns]
    assert {flat.local_time, flat.utc_time} - {None} <= set(expressions)


async def test_the_flat_update_log_has_both_histories_and_an_order_without_details(core, upstream):
    site = upstream.add_site()
    usual = site.content("update-log")
    bare = {"orderNo": "BARE/1", "createdAt": "soon", "versions": []}
    site.put("update-log", "", UpdateLog([usual.orders[0], bare], usual.ahub_updates))
    document = await core.fetch(core.unit(site, "update-log"))
    flat = core.kinds.get("update-log").flat

    query = flat.select(column.sql for column in flat.columns)
    *versions, without, hub = await core.stack.postgres.fetch(query, document.id)

    assert [row["toVersion"].decode() for row in versions] == [
        version["toVersion"] for version in usual.orders[0]["versions"]
    ]
    assert (without["createdAtRaw"], without["toVersion"]) == (b"soon", None)
    assert (hub["type"], hub["fileName"]) == (b"aHubUpdate", b"boot.img")
