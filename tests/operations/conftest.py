import pytest

pytest.register_assert_rewrite("tests.operations.containers", "tests.operations.outside")


@pytest.fixture
def site(upstream):
    return upstream.add_site(minutes_per_point=240)
