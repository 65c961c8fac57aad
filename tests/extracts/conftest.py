import pytest

pytest.register_assert_rewrite("tests.extracts.extracts")


@pytest.fixture
def stack(geo_stack, logged_errors):
    return geo_stack


@pytest.fixture
async def user(stack):
    return await stack.user()


@pytest.fixture
async def dataset(stack):
    return await stack.dataset()


@pytest.fixture
def gdal_runs(monkeypatch):
    """The arguments of each run of one of GDAL's programs."""
    from datadownload_services.geodatabase import gdal

    runs, run = [], gdal._run

    def noting(*arguments):
        runs.append(arguments)
        return run(*arguments)

    monkeypatch.setattr(gdal, "_run", noting)
    return runs
