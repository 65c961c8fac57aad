import asyncpg
import pytest

from datadownload_services.local.stores import running_stores
from tests.local.harness import STORES, recorded_children, run_server, up


@pytest.fixture(scope="module")
async def external(tmp_path_factory):
    async with running_stores(tmp_path_factory.mktemp("external")) as running:
        yield running.environment


async def test_a_store_in_the_settings_is_used_instead_of_a_local_one(external, tmp_path):
    url = external["DATADOWNLOAD_POSTGRES_URL"]
    config = tmp_path / "settings.toml"
    config.write_text(f'postgres_url = "{url}"')
    redis = {"DATADOWNLOAD_REDIS_URL": external["DATADOWNLOAD_REDIS_URL"]}

    with up(tmp_path / "data", "--demo", "--config", config, variables=redis) as stack:
        assert STORES & set(stack.children) == {"mongodb", "minio"}
        assert stack.download(tmp_path / "out.zip").complete

    connection = await asyncpg.connect(url)
    try:
        assert await connection.fetchval("SELECT count(*) FROM data_download_content_state") == 2
    finally:
        await connection.close()


def test_a_mongodb_uri_without_a_database_stops_the_start(external, tmp_path):
    url = external["DATADOWNLOAD_MONGODB_URL"].replace("/datadownload?", "/?")

    result = run_server(
        "up", "--demo", "--data-dir", tmp_path, **external | {"DATADOWNLOAD_MONGODB_URL": url}
    )

    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith(
        "Error: services did not start: mongodb_url names no database"
    )
    assert "Traceback" not in result.stderr
    assert not (tmp_path / "connection.json").exists()
    assert not recorded_children(tmp_path)
