import pytest


@pytest.fixture
async def user(stack, logged_errors):
    return await stack.user()


@pytest.fixture
def site(upstream):
    return upstream.add_site()


@pytest.fixture(scope="module")
async def module_stack(new_stack):
    async with new_stack() as running:
        yield running


@pytest.fixture
def own_stack(module_stack, logged_errors):
    """A stack whose clock a test may move."""
    yield module_stack
    module_stack.clock.reset()
