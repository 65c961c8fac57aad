import pytest

from datadownload import v1
from datadownload.errors import InvalidArgument
from datadownload_services.runtime.rpc.tokens import Signer


@pytest.fixture
async def document(core, upstream):
    return await core.fetch(core.unit(upstream.add_site()))


@pytest.fixture
def anonymous(core):
    return core.stack.http()


async def test_a_link_downloads_its_file_in_any_range_without_a_token(core, document, anonymous):
    link = await core.stack.admin.documents.link(document.id, format="csv")

    whole = await anonymous.get(link.url)
    part = await anonymous.get(link.url, headers={"range": "bytes=10-19"})

    assert whole.content == await core.data(document, "csv")
    assert (part.status_code, part.content) == (206, whole.content[10:20])


async def test_a_links_signature_opens_nothing_else(core, document, anonymous):
    url = (await core.stack.admin.documents.link(document.id, format="csv")).url
    as_token = core.stack.http(url.partition("signature=")[2])

    replies = [
        await anonymous.get(url.replace("format=csv", "format=json")),
        await anonymous.get(url.replace(document.id, "0" * 32)),
        await as_token.get("/api/dataDownload/users"),
        await as_token.post("/api/dataDownload/users/me/tokens", json={}),
    ]

    assert [reply.status_code for reply in replies] == [401] * 4


async def test_a_link_has_the_access_that_its_maker_has_when_it_is_used(core, document, anonymous):
    maker, users = await core.stack.user(admin=True), core.stack.admin.users
    link = await maker.documents.link(document.id)
    statuses = []

    for change in ({"admin": True}, {"admin": False}, {"admin": True, "disabled": True}):
        await users.update(maker.name, **change)
        statuses.append((await anonymous.get(link.url)).status_code)

    assert statuses == [200, 403, 401]


async def test_a_link_that_has_expired_or_has_another_signer_is_refused(core, document, anonymous):
    admin, request = await core.stack.admin.users.get(), v1.OpenRequest(document_id=document.id)
    secret = core.stack.settings.secret.get_secret_value()
    signers = Signer(secret, 60), Signer(secret, -1), Signer("another secret " * 3, 60)

    replies = [await anonymous.get(signer.link(admin, request).url) for signer in signers]

    assert [reply.status_code for reply in replies] == [200, 401, 401]
    assert "`secret` has been changed" in replies[2].text


@pytest.mark.parametrize("route", ["/api/dataDownload/users", "/nowhere", "", "http://[", "\0"])
async def test_only_the_route_of_a_file_can_be_linked(core, route):
    with pytest.raises(InvalidArgument, match="url"):
        await core.stack.admin.links.create(route)
