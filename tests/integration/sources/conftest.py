from contextlib import AsyncExitStack

import pytest

from tests.support.configured import configured, serving
from tests.support.scripted import Script


@pytest.fixture
async def configure(tmp_path):
    """From TOML to open sources. Sites come from a CSV unless the text maps them."""
    (tmp_path / "sites.csv").write_text("serial,zone\nA,UTC\n")
    async with AsyncExitStack() as exits:

        async def configure(text):
            sites = "" if "sites" in text else 'sites.file = "sites.csv"\n'
            return await exits.enter_async_context(configured(tmp_path, sites + text))

        yield configure


@pytest.fixture
async def new_script():
    async with AsyncExitStack() as exits:

        async def new_script():
            script = Script()
            script.url = await exits.enter_async_context(serving(script))
            return script

        yield new_script


@pytest.fixture
async def api(new_script):
    return await new_script()


@pytest.fixture
def connect(configure, api, monkeypatch):
    monkeypatch.setenv("PASSWORD", "hunter2")

    def connect(mapping, source="", kind='columns = { n = "integer" }', tables=""):
        return configure(
            f'[kinds.k]\n{kind}\n[sources.api]\nurl = "{api.url}/v1"\n{source}\n'
            f"[sources.api.kinds.k]\n{mapping}\n{tables}"
        )

    return connect
