import shutil

import pytest

from datadownload_services.local.data_directory import claim
from datadownload_services.runtime.settings import StartupError
from tests.local.harness import dead_port


def test_the_remembered_port_comes_before_the_preferred_one_and_that_before_any(tmp_path):
    with dead_port() as preferred, claim(tmp_path / "a") as directory:
        fallback = directory.port("gateway", preferred)
    assert fallback != preferred

    with claim(tmp_path / "a") as directory:
        assert directory.port("gateway", preferred) == fallback
    with claim(tmp_path / "b") as directory:
        assert directory.port("gateway", preferred) == preferred


def test_a_stale_connection_file_is_removed(tmp_path):
    (tmp_path / "connection.json").write_text("{}")

    with claim(tmp_path) as directory:
        assert not directory.connection_file.exists()


def test_a_full_disk_is_named(tmp_path, monkeypatch):
    full = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)

    with pytest.raises(StartupError, match="is full"), claim(tmp_path):
        pass


def test_damaged_credentials_are_not_replaced(tmp_path):
    (tmp_path / "stack.json").write_text("[")

    with pytest.raises(StartupError, match=r"stack\.json is damaged"), claim(tmp_path):
        pass
    assert (tmp_path / "stack.json").read_text() == "["
