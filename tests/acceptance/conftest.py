import pytest

from tests.client.commands import Commands


@pytest.fixture(autouse=True)
def in_own_folder(monkeypatch, tmp_path, logged_errors):
    """Files go to the test's folder, and a stack that the developer has running is never found."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DATADOWNLOAD_DATA_DIR", str(tmp_path / "no-stack"))


@pytest.fixture
def site(upstream):
    return upstream.add_site()


@pytest.fixture
async def user(stack):
    return await stack.user()


@pytest.fixture(params=["rest", "grpc"])
def url(request, stack):
    return stack.url if request.param == "rest" else stack.grpc


@pytest.fixture
def cli(stack, user):
    return Commands(stack.url, user.token)


@pytest.fixture
def admin_cli(stack):
    return Commands(stack.url, stack.admin_token)
