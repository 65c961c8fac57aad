import pytest

from datadownload_gateway import web_app
from tests.gateway.scripted import running_gateway


@pytest.fixture
async def served(monkeypatch, tmp_path, backend_channel, anonymous):
    """A gateway whose app is in the test's folder."""
    monkeypatch.setattr(web_app, "FOLDER", tmp_path)
    async with running_gateway(backend_channel) as gateway:
        anonymous.base_url = gateway.url
        yield anonymous


async def test_the_page_is_checked_each_time_and_assets_are_kept(served, tmp_path):
    (tmp_path / "index.html").write_text("<title>App</title>")
    (tmp_path / "assets").mkdir()
    (tmp_path / "assets/app-1.js").write_text("run();" * 1000)

    page, script = await served.get("/"), await served.get("/assets/app-1.js")

    assert (page.text, page.headers["cache-control"]) == ("<title>App</title>", "no-cache")
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert (script.text, script.headers["content-encoding"]) == ("run();" * 1000, "gzip")
    assert "immutable" in script.headers["cache-control"]
    for name in ("old.js", "..%2Findex.html", "%2E%2E", "%00", "x" * 300):
        assert (await served.get(f"/assets/{name}")).status_code == 404


async def test_an_install_without_the_app_says_so_and_serves_the_rest(served):
    page = await served.get("/")

    assert (page.status_code, page.json()["error"]["message"]) == (404, web_app.NOT_BUILT)
    assert (await served.get("/api/openapi.json")).status_code == 200
