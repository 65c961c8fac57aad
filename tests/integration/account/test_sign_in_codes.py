import asyncio

import pytest

from datadownload import v1
from tests.support.waiting import collect


@pytest.fixture
def issue(core):
    async def issue_code():
        operator = core.stack.process.peers("operator").accounts
        return (await operator.issue_sign_in_code(v1.IssueSignInCodeRequest())).code

    return issue_code


@pytest.fixture
def use(core):
    http = core.stack.http()
    return lambda code: http.post("/api/dataDownload/users:signIn", json={"code": code})


async def test_a_code_signs_the_admin_in_once_however_many_race(core, issue, use):
    code = await issue()
    assert code not in repr(await core.stack.mongo("SignInCode").find().to_list(None))
    assert (await core.stack.http(code).get("/api/dataDownload/users/me")).status_code == 401

    replies = await asyncio.gather(*(use(code) for _ in range(4)))

    [token] = [reply.json()["token"] for reply in replies if reply.status_code != 401]
    assert (await core.stack.client(token).users.get()).name == "admin"
    logged = await collect(core.stack.admin.audit.sign_ins(user="admin"))
    assert "by a one-time code" in [entry.detail for entry in logged]


async def test_a_code_ends_with_the_next_one_or_after_an_hour(core, issue, use):
    first, second = await issue(), await issue()
    assert (await use(first)).status_code == 401

    core.clock.advance(hours=1)

    assert (await use(second)).json()["error"]["details"][0]["reason"] == "BAD_SIGN_IN_CODE"
