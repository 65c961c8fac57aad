import asyncio
from datetime import timedelta

import pytest

from datadownload.errors import (
    InvalidArgument,
    NotFound,
    PermissionDenied,
    ResourceExhausted,
    Unauthenticated,
)
from datadownload_services.account import passwords
from datadownload_services.account.passwords import Passwords
from tests.support.pauses import paused
from tests.support.waiting import collect

PASSWORD, ANOTHER = "correct horse", "battery staple"


@pytest.fixture
async def user(core):
    return await core.stack.user(password=PASSWORD)


async def signed_in(core, name, password):
    return core.stack.client((await core.stack.admin.users.sign_in(name, password=password)).token)


async def refusal_of(core, name, password):
    with pytest.raises((Unauthenticated, ResourceExhausted)) as refusal:
        await signed_in(core, name, password)
    return refusal.value


async def is_accepted(client):
    try:
        await client.users.get()
    except Unauthenticated:
        return False
    return True


async def test_a_sign_in_lasts_twelve_hours(core, user):
    session = await signed_in(core, f" {user.name.upper()} ", PASSWORD)

    core.clock.advance(hours=11, minutes=59)
    assert (await session.users.get()).id == user.id
    core.clock.advance(minutes=1)
    assert not await is_accepted(session)


async def test_a_wrong_password_and_an_unknown_name_get_the_same_answer(core, user):
    wrong = await refusal_of(core, user.name, ANOTHER)
    unknown = await refusal_of(core, "no\0body" * 100, ANOTHER)

    assert (wrong.status, wrong.message) == (unknown.status, unknown.message)


async def test_neither_passwords_nor_tokens_are_stored_as_they_are(core, user):
    stored = [
        await core.stack.mongo(c).find().to_list(None) for c in ("User", "Token", "AuditEntry")
    ]

    assert user.id in repr(stored)
    assert PASSWORD not in repr(stored)
    assert user.token not in repr(stored)


async def test_repeated_failures_slow_sign_ins_even_in_parallel(core, user, monkeypatch):
    monkeypatch.setattr(passwords, "pause_after", lambda guesses: timedelta(minutes=5))

    refusals = await asyncio.gather(*(refusal_of(core, user.name, ANOTHER) for _ in range(9)))
    right_but_early = await refusal_of(core, user.name.upper(), PASSWORD)
    core.clock.advance(minutes=5)

    assert [refusal.status for refusal in refusals].count("UNAUTHENTICATED") == 5
    assert int(right_but_early.metadata["retryAfter"]) > 0
    assert await is_accepted(await signed_in(core, user.name, PASSWORD))
    assert (await refusal_of(core, user.name, ANOTHER)).status == "UNAUTHENTICATED"


async def test_changing_a_password_needs_the_old_one_and_ends_sign_ins_only(core, user):
    session = await signed_in(core, user.name, PASSWORD)

    with pytest.raises(InvalidArgument, match="currentPassword"):
        await session.users.set_password(password=ANOTHER, current_password="a wrong guess")
    await session.users.set_password(password=ANOTHER, current_password=PASSWORD)

    assert (await is_accepted(session), await is_accepted(user)) == (False, True)
    assert (await refusal_of(core, user.name, PASSWORD)).status == "UNAUTHENTICATED"
    assert await is_accepted(await signed_in(core, user.name, ANOTHER))


async def test_an_admin_resets_a_password_without_the_old_one(core, user):
    await core.stack.admin.users.set_password(user.name, password=ANOTHER)

    assert await is_accepted(await signed_in(core, user.name, ANOTHER))
    assert not await is_accepted(user)


async def test_a_token_cannot_set_its_users_first_password(core):
    for client in (await core.stack.user(), await core.stack.user(admin=True)):
        with pytest.raises(PermissionDenied, match="first password"):
            await client.users.set_password(password=PASSWORD)


@pytest.mark.parametrize("is_admin", [False, True])
async def test_a_token_makes_none_that_outlasts_it(core, is_admin):
    user = await core.stack.user(admin=is_admin)
    brief = core.stack.client((await user.tokens.create(ttl=timedelta(minutes=1))).token)

    for ttl in (None, timedelta(minutes=2)):
        with pytest.raises(PermissionDenied, match="cannot outlast"):
            await brief.tokens.create(ttl=ttl)
    assert await brief.tokens.create(ttl=timedelta(seconds=30))


async def test_revoking_a_token_ends_the_line_that_it_made(core, user):
    line = [user]
    for _ in range(3):
        line.append(core.stack.client((await line[-1].tokens.create()).token))

    await user.tokens.revoke((await line[1].users.get()).credential.id)

    assert [await is_accepted(client) for client in line] == [True, False, False, False]


async def test_only_a_recent_sign_in_makes_a_token_that_outlasts_it(core, user):
    session = await signed_in(core, user.name, PASSWORD)
    lasting = core.stack.client((await session.tokens.create()).token)

    core.clock.advance(minutes=15)

    with pytest.raises(PermissionDenied, match="sign in again"):
        await session.tokens.create()
    await session.tokens.revoke((await session.users.get()).credential.id)
    assert await is_accepted(lasting)


async def test_a_sign_in_that_a_password_reset_overtakes_gets_no_token(core, user):
    with paused(Passwords, "matches", after=True) as pause:
        late = asyncio.create_task(signed_in(core, user.name, PASSWORD))
        await pause.reached()
        await core.stack.admin.users.set_password(user.name, password=ANOTHER)

    with pytest.raises(Unauthenticated):
        await late


async def test_a_token_can_expire(core):
    user = await core.stack.user()
    issued = await user.tokens.create(label="nightly", ttl=timedelta(hours=1))
    client = core.stack.client(issued.token)
    assert await is_accepted(client)

    core.clock.advance(hours=1)

    assert (await is_accepted(client), await is_accepted(user)) == (False, True)
    assert issued.id not in [token.id for token in await collect(user.tokens.list())]


async def test_a_token_is_listed_until_its_owner_revokes_it(core):
    user, other = await core.stack.user(), await core.stack.user()
    issued = await user.tokens.create(label="laptop")
    client = core.stack.client(issued.token)

    newest, _ = await collect(user.tokens.list())
    with pytest.raises(NotFound):
        await other.tokens.revoke(issued.id)
    assert await is_accepted(client)
    await user.tokens.revoke(issued.id)

    assert (newest.id, newest.label) == (issued.id, "laptop")
    assert not await is_accepted(client)


@pytest.mark.parametrize("seconds", [0, -5, 10**11])
async def test_a_token_with_a_senseless_lifetime_is_refused(core, seconds):
    with pytest.raises(InvalidArgument, match="ttl"):
        await core.stack.admin.tokens.create(ttl=timedelta(seconds=seconds))


@pytest.mark.parametrize("token", [None, "dd_unknown", "not.a.token"])
async def test_a_call_without_a_valid_token_gets_401(core, token):
    assert (await core.stack.http(token).get("/api/dataDownload/users/me")).status_code == 401
