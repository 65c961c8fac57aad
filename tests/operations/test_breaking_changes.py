import shutil
import subprocess
import sys

import pytest

from tests.operations.containers import ROOT


@pytest.fixture
def released(tmp_path):
    """A checkout whose only commit is recorded as the release."""
    shutil.copytree(ROOT / "protos", tmp_path / "protos")
    shutil.copy(ROOT / "buf.yaml", tmp_path)

    def git(*arguments):
        own = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        isolated = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}
        command = [shutil.which("git"), *own, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=isolated, text=True)

    git("init", "--quiet")
    git("add", ".")
    git("commit", "--message=Release")
    record(tmp_path, git("rev-parse", "HEAD").strip())
    return tmp_path


def record(checkout, commit):
    (checkout / "pyproject.toml").write_text(f'tool.lint-protos.released-commit = "{commit}"')


def lint(checkout):
    command = [sys.executable, ROOT / "scripts/lint_protos.py", checkout]
    return subprocess.run(command, capture_output=True, text=True)


def change(checkout, old, new):
    file = checkout / "protos/datadownload/v1/task_service.proto"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_a_new_field_passes(released):
    change(released, "message GetTaskRequest {", "message GetTaskRequest {\n  bool more = 99;")

    result = lint(released)

    assert (result.returncode, result.stdout) == (0, "")


def test_a_renamed_message_fails(released):
    change(released, "GetTaskRequest", "TaskServiceGetTaskRequest")

    result = lint(released)

    assert result.returncode != 0
    assert 'message "GetTaskRequest" was deleted' in result.stdout


def test_a_release_that_the_clone_lacks_fails(released):
    record(released, "0" * 40)

    result = lint(released)

    assert result.returncode != 0
    assert "if the clone is shallow" in result.stderr
