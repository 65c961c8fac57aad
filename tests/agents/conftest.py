import pytest

from tests.agents.agent import over_http, over_stdio


@pytest.fixture(autouse=True)
def _nothing_is_logged_as_an_error(logged_errors):
    return logged_errors


@pytest.fixture(scope="session")
async def token(stack):
    return (await stack.admin.tokens.create("USER_AI")).token


@pytest.fixture(scope="session")
async def agent(stack, token):
    async with over_http(stack.url, token) as connected:
        yield connected


@pytest.fixture(scope="session")
async def stdio_agent(stack, token):
    async with over_stdio(stack.url, token) as connected:
        yield connected


@pytest.fixture(params=["stdio", "http"])
def either(request, agent, stdio_agent):
    return stdio_agent if request.param == "stdio" else agent


@pytest.fixture
def site(upstream):
    return upstream.add_site(minutes_per_point=60)
