"""When root runs the tests, the others cover root, and this one covers everybody else."""

import os
import pwd
import shutil
import stat
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import psutil
import pytest

import datadownload
import datadownload_gateway
import datadownload_services
from tests.local.harness import clean_environment, up

pytestmark = [
    pytest.mark.large,
    pytest.mark.skipif(
        os.geteuid() != 0, reason="every other test already runs as an ordinary user"
    ),
]

# PostgreSQL needs a user that has a name, and root's stack already uses "nobody".
UID = pwd.getpwnam("daemon").pw_uid
AS_USER = {"user": UID, "group": UID, "extra_groups": []}


def mirror(source, target, skip=()):
    """Make a copy that anyone can read, of hard links where the original's mode allows it."""
    for folder, subfolders, names in os.walk(source):
        subfolders[:] = [name for name in subfolders if Path(folder, name) not in skip]
        copy = target / Path(folder).relative_to(source)
        copy.mkdir(parents=True, exist_ok=True)
        for name in names:
            link_or_copy(Path(folder, name).resolve(), copy / name)


def link_or_copy(original, copy):
    if not original.exists():
        return
    found = original.stat()
    if found.st_mode & stat.S_IROTH and found.st_dev == copy.parent.stat().st_dev:
        copy.hardlink_to(original)
    else:
        shutil.copyfile(original, copy)
        copy.chmod(0o755)


def copy_python(prefix):
    """Root's interpreter, libraries and checkout may be in folders closed to others."""
    stdlib = Path(sysconfig.get_path("stdlib"))
    library = prefix / sys.platlibdir / stdlib.name
    mirror(stdlib, library, skip={stdlib / "site-packages", stdlib / "test"})
    mirror(sysconfig.get_path("purelib"), prefix / "packages")
    for package in (datadownload, datadownload_gateway, datadownload_services):
        if not (prefix / "packages" / package.__name__).exists():
            mirror(package.__path__[0], prefix / "packages" / package.__name__)
    for shared in stdlib.parent.glob("libpython*.so*"):
        link_or_copy(shared.resolve(), library.parent / shared.name)
    link_or_copy(Path(sys.executable).resolve(), prefix / "python")
    return {
        "PYTHONHOME": str(prefix),
        "PYTHONPATH": str(prefix / "packages"),
        "LD_LIBRARY_PATH": str(library.parent),
    }


@pytest.fixture(scope="module")
def account():
    """The command and the options that run the server as a user who has never run it before."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder, home = Path(name), Path(name, "home")
        folder.chmod(0o755)
        umask = os.umask(0o022)
        try:
            variables = copy_python(folder / "python")
        finally:
            os.umask(umask)
        home.mkdir(mode=0o700)
        os.chown(home, UID, UID)
        variables |= {"HOME": str(home), "XDG_CACHE_HOME": str(home / "cache"), "TMPDIR": str(home)}
        yield [folder / "python/python", "-m", "datadownload_services"], variables, home


def test_an_ordinary_user_installs_and_runs_the_stack(account, tmp_path):
    command, variables, home = account

    with up(
        home / "data", "--demo", command=command, variables=variables, cwd=home, **AS_USER
    ) as stack:
        assert "Installing postgresql" in stack.output
        assert {psutil.Process(pid).uids().real for pid in stack.children.values()} == {UID}
        assert stack.download(tmp_path / "out.zip").complete


def test_a_directory_that_the_user_cannot_write_is_named(account):
    command, variables, home = account

    result = subprocess.run(
        [*command, "up", "--demo", "--data-dir", home.parent],
        env=clean_environment(**variables),
        cwd=home,
        capture_output=True,
        text=True,
        **AS_USER,
    )

    assert result.stderr.endswith("as the data directory: Permission denied\n")
