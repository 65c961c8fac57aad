import pytest

from datadownload import v1
from datadownload.errors import (
    AlreadyExists,
    FailedPrecondition,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    Unauthenticated,
)
from tests.support.waiting import collect


@pytest.fixture
def admin(core):
    return core.stack.admin


async def test_a_new_user_is_ordinary_and_has_no_password(core):
    client = await core.stack.user(grants=["ems-log:*", "ems-log:*"])

    me = await client.users.get()

    assert (me.id, me.name, me.grants) == (client.id, client.name, ["ems-log:*"])
    assert (me.admin, me.disabled, me.has_password) == (False, False, False)


async def test_the_first_admin_has_no_default_password(admin):
    assert not (await admin.users.get()).has_password
    with pytest.raises(Unauthenticated):
        await admin.users.sign_in("admin", password="")


async def test_a_name_is_taken_in_any_case(core, admin):
    client = await core.stack.user()

    with pytest.raises(AlreadyExists):
        await admin.users.create(client.name.upper())

    assert (await admin.users.get(client.name.upper())).id == client.id


@pytest.mark.parametrize(
    ("name", "options", "field"),
    [
        ("a b", {}, "name"),
        ("refused", {"password": "short"}, "password"),
        ("refused", {"grants": ["weather:*"]}, "grants"),
    ],
)
async def test_a_bad_user_is_refused_by_field_and_not_stored(admin, name, options, field):
    with pytest.raises(InvalidArgument) as refusal:
        await admin.users.create(name, **options)

    assert refusal.value.metadata["field"] == field
    with pytest.raises(NotFound):
        await admin.users.get(name)


async def test_an_admin_sets_the_role_and_grants_and_the_id_stays(core, admin):
    client = await core.stack.user(grants=["ems-log:A", "ems-log:B"])

    await admin.users.update(client.name, admin=True)
    await admin.users.update(client.name, add_grants=["mqtt-log:*"], remove_grants=["ems-log:A"])

    me = await client.users.get()
    assert (me.id, me.admin, me.grants) == (client.id, True, ["ems-log:B", "mqtt-log:*"])
    assert await collect(client.users.list(name_prefix="admin"))


async def test_an_ordinary_user_cannot_act_on_anyone_else_or_promote_themselves(core):
    client, other = await core.stack.user(), await core.stack.user()

    for call in (
        lambda: client.users.get(other.name),
        lambda: client.users.get("no-such-user"),
        lambda: client.users.update(client.name, admin=True),
        lambda: client.users.set_password(other.name, password="a long password"),
        lambda: client.tokens.create(other.name),
        lambda: collect(client.tokens.list(other.name)),
    ):
        with pytest.raises(PermissionDenied):
            await call()


@pytest.mark.parametrize("change", [{"admin": False}, {"disabled": True}], ids=str)
async def test_admins_cannot_lock_themselves_out(admin, change):
    with pytest.raises(FailedPrecondition):
        await admin.users.update("me", **change)


async def test_disabling_ends_all_access_and_enabling_revives_no_token(core, admin):
    client = await core.stack.user(password="a long password")

    await admin.users.update(client.name, disabled=True)

    with pytest.raises(Unauthenticated) as refusal:
        await client.users.get()
    assert refusal.value.reason == "USER_DISABLED"
    with pytest.raises(Unauthenticated):
        await admin.users.sign_in(client.name, password="a long password")
    await admin.users.update(client.name, disabled=False)
    with pytest.raises(Unauthenticated, match="revoked"):
        await client.users.get()
    assert await admin.users.sign_in(client.name, password="a long password")


@pytest.mark.parametrize(
    "subject", [" A", "A ", "A B", "A,B", "A；B", "SITE-*", "* ", "A\u00a0", "A\u200b", '" A"']
)
async def test_a_grant_that_would_match_nothing_is_refused(core, admin, subject):
    client, grants = await core.stack.user(), [f"ems-log:{subject}"]

    for change in ({"add_grants": grants}, {"remove_grants": grants}):
        with pytest.raises(InvalidArgument, match="would match nothing"):
            await admin.users.update(client.name, **change)


@pytest.mark.parametrize("removed", ['ems-log:"Barn, east"', "ems-log:Barn, east"])
async def test_a_serial_in_quotes_is_granted_whole(core, admin, removed):
    client = await core.stack.user(grants=['ems-log:"Barn, east"'])

    assert (await client.users.get()).grants == ["ems-log:Barn, east"]
    assert (await admin.users.update(client.name, remove_grants=[removed])).grants == []


async def test_users_are_listed_by_name_with_filters_and_in_pages(core, admin):
    for name in ("Li.st-b", "li.st-a", "liXst-c"):
        await admin.users.create(name, admin=name == "Li.st-b")
    await admin.users.update("li.st-a", disabled=True)
    http = core.stack.http(admin.token)

    async def names(**filters):
        return [u.name for u in await collect(admin.users.list(name_prefix="LI.ST", **filters))]

    async def page(token):
        query = {"namePrefix": "li.st", "pageSize": 1, "pageToken": token}
        return (await http.get("/api/dataDownload/users", params=query)).json()

    assert await names() == ["li.st-a", "Li.st-b"]
    assert await names(admin=True) == await names(disabled=False) == ["Li.st-b"]
    second = await page((await page(""))["nextPageToken"])
    assert [user["name"] for user in second["users"]] == ["Li.st-b"]


async def test_the_agents_user_is_built_in_and_refused_by_ordinary_calls(core, admin):
    agent = core.stack.client((await admin.tokens.create("USER_AI")).token)

    with pytest.raises(PermissionDenied):
        await agent.users.get()
    with pytest.raises(FailedPrecondition):
        await admin.users.update("USER_AI", admin=True)
    with pytest.raises(FailedPrecondition):
        await admin.users.set_password("USER_AI", password="a long password")


async def test_the_operator_gets_a_locked_out_admin_back_and_older_tokens_run_out(new_core):
    async with new_core() as core:
        stack, accounts = core.stack, core.stack.process.peers("operator").accounts
        rival = await stack.user(admin=True)
        await rival.users.update("admin", admin=False, disabled=True)

        fresh = stack.client((await accounts.issue_admin_token(v1.IssueAdminTokenRequest())).token)

        assert (await fresh.users.get()).admin
        with pytest.raises(Unauthenticated):
            await stack.admin.users.get()
        made = stack.client((await fresh.tokens.create()).token)
        await accounts.issue_admin_token(v1.IssueAdminTokenRequest())
        assert (await fresh.users.get()).admin
        core.clock.advance(days=1)
        assert (await made.users.get()).admin
        with pytest.raises(Unauthenticated):
            await fresh.users.get()
