import pytest
import trustme

from datadownload import AsyncClient
from datadownload.errors import Unavailable
from datadownload_services.runtime.settings import StartupError
from tests.local.harness import run_server
from tests.operations.outside import ORDER
from tests.operations.replicas import calling, running_replica, who_answers
from tests.support.stack import free_address


class Authority:
    def __init__(self, folder):
        self._ca, self._folder = trustme.CA(), folder
        self.trust = {"ca_file": folder / "ca.pem"}
        self._ca.cert_pem.write_to_path(self.trust["ca_file"])

    def issue(self, name):
        """Keywords that suit both the settings and the SDK."""
        issued = self._ca.issue_cert(name)
        files = {key: self._folder / f"{name}.{key}" for key in ("cert_file", "key_file")}
        issued.cert_chain_pems[0].write_to_path(files["cert_file"])
        issued.private_key_pem.write_to_path(files["key_file"])
        return self.trust | files


@pytest.fixture
def ours(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ours"))


@pytest.fixture
def theirs(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("theirs"))


async def is_served(url, **files):
    async with AsyncClient(url, "token", retry_seconds=0, **files) as client:
        try:
            return bool((await client.tasks.get("any")).description)
        except Unavailable:
            return False


async def test_with_tls_the_sdk_must_trust_the_server_and_needs_no_certificate(ours, theirs):
    async with running_replica(tls=ours.issue("127.0.0.1")) as replica:
        assert await is_served(f"grpcs://{replica.address}", **ours.trust)
        assert not await is_served(f"grpcs://{replica.address}", **theirs.trust)
        assert not await is_served(f"grpc://{replica.address}")


async def test_with_mutual_tls_only_our_authoritys_clients_are_served(ours, theirs):
    async with running_replica(tls=ours.issue("127.0.0.1") | {"mutual": True}) as replica:
        url = f"grpcs://{replica.address}"
        assert await is_served(url, **ours.issue("alice"))
        assert not await is_served(url, **ours.trust)
        assert not await is_served(url, **theirs.issue("bob") | ours.trust)


async def test_a_role_refuses_a_certificate_for_another_name(ours):
    async with (
        running_replica(tls=ours.issue("elsewhere.test")) as replica,
        calling(replica.address, tls=ours.trust) as tasks,
    ):
        with pytest.raises(Unavailable):
            await who_answers(tasks)


async def test_every_role_works_over_mutual_tls(new_stack, ours, site, tmp_path):
    async with new_stack(grpc={"tls": ours.issue("127.0.0.1") | {"mutual": True}}) as stack:
        by_gateway = await stack.admin.download([site.serial], output=tmp_path / "a.zip", **ORDER)
        url = f"grpcs://{stack.grpc}"
        async with AsyncClient(url, stack.admin_token, **ours.issue("alice")) as client:
            direct = await client.download([site.serial], output=tmp_path / "b.zip", **ORDER)

    assert by_gateway.complete
    assert direct.complete


async def test_a_role_can_be_told_which_name_to_expect(ours):
    async with (
        running_replica(tls=ours.issue("services.test")) as replica,
        calling(f"ipv4:{replica.address}", tls=ours.trust, server_name="services.test") as tasks,
    ):
        assert await who_answers(tasks) == replica.address


@pytest.mark.parametrize("own", [False, True], ids=["inherited", "own"])
async def test_the_gateways_grpc_port_has_tls_too(new_stack, ours, theirs, own):
    address, (shown, other) = free_address(), (theirs, ours) if own else (ours, theirs)
    gateway = {"grpc_listen": address} | ({"grpc_tls": theirs.issue("127.0.0.1")} if own else {})
    async with new_stack(
        roles=["account", "gateway"], grpc={"tls": ours.issue("127.0.0.1")}, gateway=gateway
    ) as stack:

        async def me(scheme, **files):
            url = f"{scheme}://{address}"
            async with AsyncClient(url, stack.admin_token, retry_seconds=0, **files) as client:
                return await client.users.get("me")

        assert (await me("grpcs", **shown.trust)).admin
        for scheme, files in (("grpc", {}), ("grpcs", other.trust)):
            with pytest.raises(Unavailable):
                await me(scheme, **files)


async def test_files_that_cannot_serve_stop_the_start_and_are_named(ours, tmp_path):
    good, other = ours.issue("127.0.0.1"), ours.issue("other")
    for tls, reason in (
        (good | {"key_file": tmp_path / "absent"}, "cannot read .*absent: No such file"),
        (good | {"key_file": other["key_file"]}, "other.key_file must be .* its unencrypted key"),
        (good | {"ca_file": good["key_file"]}, "key_file holds no PEM certificate"),
        (ours.trust, "needs the settings .*cert_file"),
    ):
        with pytest.raises(StartupError, match=reason):
            async with running_replica(tls=tls):
                pass


def test_the_local_stack_says_that_it_has_no_tls(ours, tmp_path):
    ca = {"DATADOWNLOAD_GRPC__TLS__CA_FILE": str(ours.trust["ca_file"])}

    refused = run_server("up", "--demo", "--data-dir", tmp_path / "data", **ca)

    assert refused.returncode == 1
    assert "use grpc.tls with `serve`" in refused.stderr
