import asyncio

import pytest
from structlog.testing import capture_logs

from datadownload import errors, v1
from datadownload.transport import MAX_MESSAGE_BYTES
from datadownload_gateway import bodies
from tests.gateway.scripted import API, TOKEN


async def test_a_body_becomes_the_request_and_the_reply_has_its_defaults(http, backend):
    backend.script["CreateTask"] = [v1.Task(id="t", state=v1.TASK_STATE_PENDING)]
    body = {
        "sites": ["A"],
        "start_date": "2026-01-01",
        "sitesFile": "Qg",
        "description": None,
        "selections": [{"kind": "k", "devTypes": [1, "2"]}],
    }
    reply = (await http.post(f"{API}/tasks", json=body)).json()
    assert backend.last.request == v1.CreateTaskRequest(
        sites=["A"],
        start_date="2026-01-01",
        sites_file=b"B",
        selections=[{"kind": "k", "dev_types": [1, 2]}],
    )
    assert backend.last.metadata["authorization"] == f"Bearer {TOKEN}"
    assert backend.last.time_left is not None
    assert (reply["state"], reply["doneCount"], reply["failures"]) == ("TASK_STATE_PENDING", 0, [])
    assert "finishTime" not in reply


async def test_an_empty_body_is_an_empty_object(http, backend):
    assert (await http.post(f"{API}/tasks/t:cancel")).status_code == 200
    assert backend.last.request == v1.CancelTaskRequest(id="t")


async def test_long_lists_pass_in_both_directions(http, backend):
    ids = [f"task-{number}" for number in range(50_000)]
    backend.script["BatchDeleteTasks"] = lambda r: [v1.BatchDeleteTasksResponse(deleted_ids=r.ids)]
    reply = await http.post(f"{API}/tasks:batchDelete", json={"ids": ids})
    assert reply.json() == {"deletedIds": ids}


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("/tasks", b'{"colour": 1}', "colour: unknown field"),
        ("/tasks", b'{"sites": "A"}', "sites: must be a list"),
        ("/tasks", b'{"sites": [1]}', "sites:"),
        ("/tasks", b'{"sites": [null]}', "sites:"),
        ("/tasks", b'{"startDate": 20260101}', "startDate:"),
        ("/tasks", b'{"startDate": "a", "start_date": "b"}', "startDate:"),
        ("/tasks", b'{"upToToday": "true"}', "upToToday:"),
        ("/tasks", b'{"sitesFile": "SITE-1, SITE-2"}', "sitesFile:"),
        ("/tasks", b'{"sitesFile": 5}', "sitesFile:"),
        ("/tasks", b'{"selections": {"kind": "k"}}', "selections:"),
        ("/tasks", b'{"selections": [""]}', "selections[0]:"),
        ("/tasks", b'{"selections": [{}, {"devTypes": [1.5]}]}', "selections[1].devTypes:"),
        ("/tasks", b'{"selections": [{"devTypes": [true]}]}', "selections[0].devTypes:"),
        ("/tasks", b"[]", "must be a JSON object"),
        ("/tasks", b"null", "must be a JSON object"),
        ("/tasks", b'{"sites": [', "not valid JSON"),
        ("/tasks", b'{"description": "\xff"}', "not valid JSON"),
        ("/tasks", rb'{"description": "\ud800"}', "not valid JSON"),
        pytest.param("/tasks", b"[" * 50_000 + b"]" * 50_000, "not valid JSON", id="deep"),
        ("/tasks?validateOnly=true", b"{}", "validateOnly:"),
        ("/tasks/t:cancel", b'{"id": "u"}', "id:"),
        ("/documents:purge", b'{"filter": []}', "filter:"),
        ("/documents:purge", b'{"filter": {"state": true}}', "filter.state:"),
        ("/users/me/tokens", b'{"ttl": 60}', "ttl:"),
        ("/users/me/tokens", b'{"ttl": "99999999999999999999s"}', "ttl:"),
    ],
)
async def test_a_bad_body_is_refused_with_its_field_or_cause(http, backend, path, body, named):
    reply = await http.post(API + path, content=body)
    assert reply.status_code == 400
    assert named in reply.json()["error"]["message"]
    assert [call.method for call in backend.calls] == ["GetUser"]


async def test_a_missing_token_wins_over_a_bad_body(anonymous):
    reply = await anonymous.post(f"{API}/tasks", content=b"{")
    assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize(
    ("verdict", "status"), [(errors.Unauthenticated("no"), 401), (errors.Unavailable("down"), 400)]
)
async def test_a_token_wins_over_a_bad_body_only_if_known_to_be_bad(http, backend, verdict, status):
    backend.script["GetUser"] = [verdict]
    assert (await http.post(f"{API}/tasks", content=b"{")).status_code == status


async def test_a_bad_sign_in_body_is_named_but_not_repeated(anonymous):
    reply = await anonymous.post(f"{API}/users:signIn", json={"password": ["hunter2"]})
    assert reply.json()["error"]["details"][0]["metadata"] == {"field": "password"}
    assert "hunter2" not in reply.text


async def test_the_service_judges_a_good_request_without_a_token(anonymous, backend):
    await anonymous.get(f"{API}/tasks")
    assert "authorization" not in backend.last.metadata


async def test_an_oversized_body_is_refused_before_it_is_sent(gateway, backend):
    reader, writer = await gateway.connect()
    writer.write(
        f"POST {API}/tasks HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n"
        f"Content-Length: {MAX_MESSAGE_BYTES + 1}\r\n\r\n".encode()
    )
    assert (await reader.readline()).startswith(b"HTTP/1.1 413")
    writer.close()


async def test_an_oversized_body_of_unstated_length_is_refused(http):
    async def pieces():
        for _ in range(MAX_MESSAGE_BYTES // 2**20 + 1):
            yield b" " * 2**20

    reply = await http.post(f"{API}/tasks", content=pieces())
    assert (reply.status_code, reply.json()["error"]["status"]) == (413, "RESOURCE_EXHAUSTED")


async def test_a_service_error_keeps_its_status_reason_and_metadata(http, backend):
    backend.script["GetTask"] = [errors.NotFound("没有", reason="GONE", metadata={"id": "t"})]
    reply = await http.get(f"{API}/tasks/t")
    info = {
        "@type": "type.googleapis.com/google.rpc.ErrorInfo",
        "reason": "GONE",
        "domain": "datadownload",
        "metadata": {"id": "t"},
    }
    assert reply.status_code == 404
    assert reply.json() == {
        "error": {"code": 404, "status": "NOT_FOUND", "message": "没有", "details": [info]}
    }


@pytest.mark.parametrize(
    ("verb", "path", "status", "allow"),
    [
        ("GET", "/nothing", 404, None),
        ("POST", f"{API}/tasks/t:explode", 404, None),
        ("PUT", f"{API}/tasks", 405, "GET, HEAD, POST"),
        ("GET", f"{API}/tasks/t:cancel", 405, "POST"),
        ("POST", "/healthz", 405, "GET, HEAD"),
    ],
)
async def test_unknown_routes_and_verbs_get_the_error_shape(http, verb, path, status, allow):
    reply = await http.request(verb, path)
    assert reply.status_code == reply.json()["error"]["code"] == status
    assert reply.headers.get("allow") == allow
    assert reply.headers["x-request-id"]


async def test_a_sane_request_id_is_forwarded_and_echoed(http, backend):
    reply = await http.get(f"{API}/tasks", headers={"x-request-id": "req-1"})
    assert reply.headers["x-request-id"] == backend.last.metadata["x-request-id"] == "req-1"


@pytest.mark.parametrize("odd", ["é".encode(), b"\xff\xfe", b"a b", b"x" * 9000])
async def test_odd_header_values_are_not_forwarded(http, backend, odd):
    headers = {b"x-request-id": odd, b"authorization": b"Bearer " + odd}
    reply = await http.get(f"{API}/tasks", headers=headers)
    assert reply.status_code == 200
    assert "authorization" not in backend.last.metadata
    assert len(backend.last.metadata["x-request-id"]) == 32


async def test_a_crash_is_logged_and_answered_without_its_text(http, monkeypatch):
    monkeypatch.setattr(bodies, "_encode", lambda message: 1 / 0)
    with capture_logs() as logs:
        reply = await http.get(f"{API}/tasks")
    assert (reply.status_code, reply.json()["error"]["status"]) == (500, "INTERNAL")
    assert "division" not in reply.text
    assert "ZeroDivisionError" in str(logs)


@pytest.mark.parametrize(
    ("method", "path"),
    [("GetTask", "/tasks/t"), ("WatchTask", "/tasks/t:watch"), ("OpenPackage", "/packages/p/file")],
)
async def test_leaving_before_any_reply_cancels_the_call(gateway, backend, method, path):
    backend.script[method] = [asyncio.Event()]
    _, writer = await gateway.connect()
    writer.write(f"GET {API}{path} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
    call = await backend.called()
    writer.close()
    await call.ended.wait()
