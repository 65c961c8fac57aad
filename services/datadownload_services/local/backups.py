"""A stopped stack's data in one .tar.gz file.

The stores point into each other, so only a copy made while none of them runs is consistent.
"""

import asyncio
import gzip
import io
import json
import os
import shutil
import tarfile
import tempfile
from pathlib import Path, PurePosixPath
from typing import cast

from isal import igzip, isal_zlib

from datadownload_services.local import unprivileged
from datadownload_services.local.data_directory import (
    ARCHIVE_FOLDER,
    STATE_FILE,
    STORES_FOLDER,
    claim,
)
from datadownload_services.local.stores import BROKER, STORES, Store
from datadownload_services.local.supervisor import supervising
from datadownload_services.runtime.settings import StartupError

_MANIFEST = "datadownload-backup.json"
_DRAFT = "restoring"
_BLOCK = 1024 * 1024
# isal's stubs declare its error as an instance, and leave IGzipFile untyped.
_BAD_DEFLATE = cast(type[Exception], isal_zlib.error)
_GzipFile = cast(type[gzip.GzipFile], igzip.IGzipFile)
_DAMAGE = (tarfile.TarError, gzip.BadGzipFile, _BAD_DEFLATE, EOFError, ValueError)


def back_up(data_dir: Path, output: Path) -> list[Store]:
    """Returns the stores that the stack does not run itself, which the file therefore lacks."""
    if not (data_dir.expanduser() / STATE_FILE).exists():
        raise StartupError(f"there is no stack in {data_dir}: name one with --data-dir")
    with claim(data_dir) as directory:
        stores = directory.path / STORES_FOLDER
        if output.resolve().is_relative_to(stores.resolve()):
            raise StartupError(f"write the backup outside {stores}")
        asyncio.run(_end_leftovers(directory.path))
        local = [store for store in STORES if (stores / store.name).exists()]
        # Private from the start, since it holds the passwords.
        with tempfile.TemporaryDirectory(dir=output.parent, prefix=f".{output.name}.") as scratch:
            draft = Path(scratch, output.name)
            draft.touch(0o600)
            _write(directory.path, local, draft)
            draft.replace(output)
    return [store for store in STORES if store not in local]


def restore(backup: Path, data_dir: Path) -> None:
    with claim(data_dir) as directory:
        state, stores = directory.path / STATE_FILE, directory.path / STORES_FOLDER
        if state.exists() or stores.exists():
            raise StartupError(
                f"{directory.path} holds a stack already: move it away, or restore to another "
                "--data-dir"
            )
        draft = directory.path / _DRAFT
        shutil.rmtree(draft, ignore_errors=True)
        (draft / STORES_FOLDER).mkdir(mode=0o700, parents=True)
        try:
            _unpack(backup, draft)
            _hand_over_postgres(draft / STORES_FOLDER / "postgres" / "data")
            os.sync()
            (draft / STORES_FOLDER).rename(stores)
            (draft / STATE_FILE).rename(state)
        except _DAMAGE as error:
            raise StartupError(f"{backup} is damaged, or is not a backup: {error}") from None
        finally:
            shutil.rmtree(draft)


async def _end_leftovers(data_dir: Path) -> None:
    """The stores of a killed `up` are still writing."""
    async with supervising(data_dir):
        pass


def _write(data_dir: Path, stores: list[Store], path: Path) -> None:
    versions = json.dumps({store.name: store.package.version for store in stores}).encode()
    manifest = tarfile.TarInfo(_MANIFEST)
    manifest.size = len(versions)
    with path.open("wb") as file:
        with (
            _GzipFile(fileobj=file, mode="wb", compresslevel=1) as packed,
            tarfile.open(fileobj=packed, mode="w|", dereference=True, bufsize=_BLOCK) as tar,
        ):
            tar.addfile(manifest, io.BytesIO(versions))
            folders = [*(store.name for store in stores), BROKER.name, ARCHIVE_FOLDER]
            for name in (STATE_FILE, *(f"{STORES_FOLDER}/{folder}" for folder in folders)):
                if (data_dir / name).exists():
                    tar.add(data_dir / name, name)
        file.flush()
        os.fsync(file.fileno())


def _unpack(backup: Path, folder: Path) -> None:
    with _GzipFile(backup) as packed, tarfile.open(fileobj=packed, mode="r|") as tar:
        first = tar.next()
        manifest = tar.extractfile(first) if first and first.name == _MANIFEST else None
        if manifest is None:
            raise tarfile.ReadError(f"it does not begin with {_MANIFEST}")
        _require_same_majors(json.load(manifest))
        while member := tar.next():
            _extract(tar, member, folder)
        # The checksum is compared only at the very end.
        while packed.read(_BLOCK):
            pass
    if not (folder / STATE_FILE).exists():
        raise tarfile.ReadError(f"it has no {STATE_FILE}")


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    name = PurePosixPath(member.name)
    ours = name.parts[:1] in ((STATE_FILE,), (STORES_FOLDER,)) and ".." not in name.parts
    if ours and member.isdir():
        (folder / name).mkdir(mode=0o700, exist_ok=True)
    elif ours and member.isfile() and (content := tar.extractfile(member)):
        (folder / name).touch(0o600)
        with (folder / name).open("wb") as file:
            shutil.copyfileobj(content, file, _BLOCK)
    else:
        raise tarfile.ReadError(f"it holds {member.name!r}")


def _require_same_majors(versions: dict[str, str]) -> None:
    for store in STORES:
        ours = store.package.version
        theirs = versions.get(store.name, ours)
        if store.files_follow_major and theirs.partition(".")[0] != ours.partition(".")[0]:
            raise StartupError(
                f"the backup is of {store.title} {theirs}, and this release runs {ours}: "
                "restore it with the release that made it"
            )


def _hand_over_postgres(cluster: Path) -> None:
    if os.geteuid() == 0 and cluster.exists():
        for path in (cluster, *cluster.rglob("*")):
            os.chown(path, unprivileged.NOBODY, unprivileged.NOBODY)
