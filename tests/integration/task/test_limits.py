"""Refusals of calls on tasks that exist. Those of creation are in test_creating.py."""

from datadownload import v1
from tests.integration.task.checks import run

API = "/api/dataDownload"


async def test_input_past_a_limit_gets_a_400_that_names_the_field(stack, alice):
    task = await run(alice, "N" * 256, description="x" * 2000)
    http, own = stack.http(alice.token), f"tasks/{task.id}"
    lists = ["tasks", *(f"{own}/{name}" for name in ("items", "documents", "tree", "coverage"))]

    for field, method, route, request in [
        ("description", "PATCH", own, {"json": {"description": "x" * 2001}}),
        ("description", "GET", "tasks", {"params": {"description": "x" * 2001}}),
        ("ids", "POST", "tasks:batchDelete", {"json": {"ids": [task.id] * 1001}}),
        ("ids", "GET", "tasks:batchGet", {"params": {"ids": ["x"] * 1001}}),
        ("state", "GET", "tasks", {"params": {"state": "deleted"}}),
        ("date", "GET", f"{own}/items", {"params": {"date": "1 March"}}),
        *(("pageSize", "GET", route, {"params": {"pageSize": -1}}) for route in lists),
        *(("pageToken", "GET", route, {"params": {"pageToken": "guess"}}) for route in lists),
    ]:
        reply = await http.request(method, f"{API}/{route}", **request)
        assert reply.status_code == 400, (route, field)
        assert reply.json()["error"]["message"].startswith(f"{field}: "), (route, field)

    assert await alice.tasks.get(task.id) == task


async def test_a_page_holds_100_by_default_and_at_most_1000(stack, alice, upstream):
    kind = v1.Selection(kind="fault-record", dev_types=range(100, 200))
    task = await run(alice, [upstream.add_site() for _ in range(11)], kind)
    http = stack.http(alice.token)

    for asked, size in ((0, 100), (5000, 1000)):
        reply = await http.get(f"{API}/tasks/{task.id}/items", params={"pageSize": asked})
        assert len(reply.json()["items"]) == size
