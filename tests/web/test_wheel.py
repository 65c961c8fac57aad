import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.local.harness import clean_environment

pytestmark = [pytest.mark.large, pytest.mark.timeout(900)]

ROOT = Path(__file__).parents[2]
APP = "datadownload_gateway/static/"


@pytest.fixture
def source(tmp_path):
    made = shutil.ignore_patterns(".venv", ".git", "build", "node_modules", "static")
    return shutil.copytree(ROOT, tmp_path / "source", ignore=made)


def build_wheel(source, **variables):
    command = [sys.executable, "-m", "pip", "wheel", "-v", "--no-deps", "-w", source.parent, source]
    environment = clean_environment(**variables)
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def wheel_beside(source):
    [path] = source.parent.glob("*.whl")
    return zipfile.ZipFile(path)


def test_a_wheel_holds_the_page_and_all_that_it_names(source):
    built = build_wheel(source, CI="true")

    assert built.returncode == 0, built.stderr
    with wheel_beside(source) as wheel:
        named = re.findall(r'"\./(assets/[^"]+)"', wheel.read(APP + "index.html").decode())
        assert named
        assert {APP + name for name in named} <= set(wheel.namelist())


def test_an_app_that_cannot_be_built_is_a_warning_but_in_ci_a_failure(source):
    (source / "gateway/web/src/main.tsx").write_text('import "./missing";')

    assert build_wheel(source, CI="true").returncode != 0
    assert "Warning: the web app cannot be built" in build_wheel(source, CI="").stderr
    with wheel_beside(source) as wheel:
        assert "datadownload_gateway/app.py" in wheel.namelist()
        assert APP + "index.html" not in wheel.namelist()
