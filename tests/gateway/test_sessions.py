from http.cookies import SimpleCookie

import pytest

from datadownload import errors, v1
from datadownload_gateway.cookie import CSRF_HEADER, NAME
from tests.gateway.scripted import API

CSRF = {CSRF_HEADER: "1"}
COOKIE = {"cookie": f"{NAME}=id7.dd_secret"}


def cookie_of(reply):
    return SimpleCookie(reply.headers["set-cookie"])[NAME]


@pytest.mark.parametrize(("origin", "secure"), [("http://host", False), ("https://host", True)])
async def test_signing_in_puts_the_token_in_a_cookie_alone(anonymous, backend, origin, secure):
    issued = v1.IssuedToken(id="id7", token="dd_secret", expire_time={"seconds": 4_102_444_800})
    backend.script["SignIn"] = [issued]

    reply = await anonymous.post(
        "/api/session", json={"code": "c"}, headers=CSRF | {"origin": origin}
    )

    given = cookie_of(reply)
    assert (reply.status_code, reply.content, backend.last.request.code) == (204, b"", "c")
    assert (given.value, given["expires"]) == ("id7.dd_secret", "Fri, 01 Jan 2100 00:00:00 GMT")
    assert (given["httponly"], given["samesite"], given["path"]) == (True, "strict", "")
    assert bool(given["secure"]) is secure


@pytest.mark.parametrize(
    ("verb", "path"),
    [("POST", "/api/session"), ("DELETE", "/api/session"), ("POST", f"{API}/tasks")],
)
async def test_a_change_without_the_header_reaches_no_service(anonymous, backend, verb, path):
    reply = await anonymous.request(verb, path, headers=COOKIE)

    assert reply.json()["error"]["details"][0]["reason"] == "CSRF_HEADER_MISSING"
    assert (reply.status_code, backend.calls) == (403, [])


@pytest.mark.parametrize(
    ("headers", "passed_on"),
    [
        ({}, "Bearer dd_secret"),
        ({"sec-fetch-site": "same-origin"}, "Bearer dd_secret"),
        ({"sec-fetch-site": "same-site"}, None),
        ({"authorization": "Bearer other"}, "Bearer other"),
    ],
)
async def test_the_cookie_stands_for_a_token_on_its_origin(anonymous, backend, headers, passed_on):
    await anonymous.get(f"{API}/tasks", headers=COOKIE | headers)

    assert backend.last.metadata.get("authorization") == passed_on


@pytest.mark.parametrize("steps", [[], [errors.Unauthenticated("expired")]])
async def test_signing_out_revokes_the_token_and_drops_the_cookie(anonymous, backend, steps):
    backend.script["RevokeToken"] = steps

    reply = await anonymous.delete("/api/session", headers=COOKIE | CSRF)

    assert backend.last.request == v1.RevokeTokenRequest(name="me", id="id7")
    assert (cookie_of(reply).value, cookie_of(reply)["max-age"]) == ("", "0")


async def test_a_sign_out_that_could_not_revoke_says_so(anonymous, backend):
    backend.script["RevokeToken"] = [errors.Unavailable("away")]

    reply = await anonymous.delete("/api/session", headers=COOKIE | CSRF)

    assert (reply.status_code, "set-cookie" in reply.headers) == (503, False)


async def test_the_session_cannot_be_read(anonymous):
    reply = await anonymous.get("/api/session")

    assert (reply.status_code, reply.headers["allow"]) == (405, "DELETE, POST")
