"""What a mapping says about judging its days, and which changes to it count as another mapping."""

import pytest

from datadownload_services.runtime.settings import StartupError
from tests.support.configured import load_sources

SETTINGS = """
sites.file = "sites.csv"
[kinds.k]
columns = { at = "time", kw = "number" }
samples = true
#kind
[sources.api]
url = "http://127.0.0.1:1"
#source
[sources.api.kinds.k]
url = "/{site}/{date}"
rows = "items"
#mapping
"""


@pytest.fixture
def load(tmp_path):
    def load(old="#kind", new="", sites="A,UTC\nB,UTC"):
        assert old in SETTINGS
        (tmp_path / "sites.csv").write_text(f"serial,zone\n{sites}\n")
        sources = load_sources(tmp_path, SETTINGS.replace(old, new))
        return sources, sources.offered.get("k")

    return load


@pytest.mark.parametrize(
    ("old", "new", "is_another"),
    [
        ("127.0.0.1:1", "127.0.0.1:2", False),
        ("#source", 'token = "secret"\nmax_concurrent_requests = 2', False),
        ("#source", 'envelope.retry = "busy"', False),
        ("#kind", "interval = 300\nmin_coverage = 0.5\nsettle_after_days = 9", False),
        ("#mapping", "columns.kw.optional = true\nsame_for_all_sites = true", False),
        ('"items"', '"data"', True),
        ("#source", 'envelope.empty = "none"', True),
        ("#mapping", 'columns.kw = "power"', True),
        ("#mapping", 'time_zone = "UTC"', True),
        ("#mapping", 'stamps = "end"', True),
        ("#mapping", 'rows_outside = "drop"', True),
        ("#mapping", 'key = ["at"]', True),
    ],
)
def test_only_what_shapes_content_changes_the_digest(load, old, new, is_another):
    (before, kind), (after, changed) = load(), load(old, new)

    digests = before.served(kind).source.mapping, after.served(changed).source.mapping

    assert (digests[0] != digests[1]) == is_another
    assert kind.content_version == changed.content_version


async def test_a_request_that_names_no_site_is_refused_only_among_several_sites(load):
    async def refusal(*change, **sites):
        sources, kind = load(*change, **sites)
        return await sources.refusal(kind)

    blind, mapping = ("/{site}/", "/"), 'url = "/{site}/{date}"'

    assert "same_for_all_sites = true" in await refusal(*blind)
    assert not await refusal(*blind, sites="A,UTC")
    assert not await refusal(mapping, 'url = "/{date}"\nsame_for_all_sites = true')
    assert not await refusal()


def test_a_mapping_without_a_url_adds_to_the_contracts(tmp_path):
    contract = '[sources.default]\nurl = "http://127.0.0.1:1"\n'
    amended = load_sources(tmp_path, contract + 'kinds.power-flow.rows_outside = "drop"')

    assert amended.served(amended.offered.get("power-flow")).rules.rows_outside == "drop"
    assert "mqtt-log" in amended.offered


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("#mapping", 'key = ["power"]', r"k\.key: power is not a column"),
        ("#mapping", 'stamps = "middle"', r"k\.stamps"),
        ("samples = true", "interval = 60", r"kinds\.k\.interval: only a time series"),
    ],
)
def test_a_rule_that_cannot_apply_stops_the_start(load, old, new, problem):
    with pytest.raises(StartupError, match=problem):
        load(old, new)
