import asyncio
import platform
import shutil
import subprocess

import pytest

from datadownload_services.local import conda
from datadownload_services.runtime.settings import StartupError


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


async def test_two_installs_at_once_replace_an_interrupted_one_once(tmp_path, capsys):
    half_written = conda.GRPCURL.program("grpcurl")
    half_written.parent.mkdir(parents=True)
    half_written.write_text("cut short")

    first, second = await asyncio.gather(conda.tool(conda.GRPCURL), conda.tool(conda.GRPCURL))

    assert first == second
    assert first.is_relative_to(tmp_path)
    assert subprocess.run([first, "-version"], capture_output=True).returncode == 0
    assert capsys.readouterr().err.count("Installing grpcurl") == 1


async def test_a_version_that_does_not_exist_is_named():
    with pytest.raises(StartupError, match=r"^cannot install grpcurl 0\.0\.1 from conda-forge: "):
        await conda.install(conda.Package("grpcurl", "0.0.1"))


async def test_an_unsupported_platform_is_named(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")

    with pytest.raises(StartupError, match=r"no servers for .* on riscv64"):
        await conda.install(conda.GRPCURL)


async def test_a_full_disk_is_named_before_the_download(tmp_path, monkeypatch):
    full = shutil.disk_usage(tmp_path)._replace(free=1_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)

    with pytest.raises(StartupError, match="is full: 1 MB are free"):
        await conda.install(conda.GRPCURL)
    assert not conda.GRPCURL.prefix.exists()
