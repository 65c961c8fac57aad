from contextlib import AsyncExitStack

import pytest

from tests.support.configured import configured


@pytest.fixture
async def configure(tmp_path):
    """From TOML to open sources. Sites come from a CSV unless the text maps them."""
    (tmp_path / "sites.csv").write_text("serial,zone\nA,UTC\n")
    async with AsyncExitStack() as exits:

        async def configure(text):
            sites = "" if "sites" in text else 'sites.file = "sites.csv"\n'
            return await exits.enter_async_context(configured(tmp_path, sites + text))

        yield configure
