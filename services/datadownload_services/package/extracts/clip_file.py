"""A clip as it is stored: a plain ZIP of `clip.FORMAT`, and of what that holds."""

import zipfile
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO

from datadownload import v1
from datadownload_services.formats.zip_writer import ZipWriter
from datadownload_services.runtime.objects.checksums import Checksums
from datadownload_services.runtime.objects.s3 import CHUNK_SIZE
from datadownload_services.runtime.objects.spool import Spool

STEM = "clip"

_CONTENTS = "contents.pb"


def spool_clip(clip: Path, contents: v1.ClipContents, body: Spool, now: datetime) -> Iterator[bool]:
    """Blocks, and yields now and then so that it can be cancelled."""
    described = clip.with_name(_CONTENTS)
    described.write_bytes(contents.SerializeToString())
    body.append(v1.BodyPart(file=v1.ListedFile(name=f"{STEM}.zip")))
    with ZipWriter(lambda data: body.append(v1.BodyPart(chunk=data)), now) as writer:
        for file in (described, *(sorted(clip.iterdir()) if clip.is_dir() else [clip])):
            sums = Checksums()
            for chunk in _chunks(file.open("rb")):
                sums.update(chunk)
                yield True
            name = file.relative_to(clip.parent).as_posix()
            writer.begin(name, size=sums.size, crc32=sums.crc32, compress=True)
            for chunk in _chunks(file.open("rb")):
                writer.write(chunk)
                yield True
            writer.end()
        yield from (True for _ in writer.finish())


class StoredClip:
    """Its calls block."""

    def __init__(self, file: IO[bytes]) -> None:
        self._zip = zipfile.ZipFile(file)
        self.contents = v1.ClipContents.FromString(self._zip.read(_CONTENTS))
        self.members = [each for each in self._zip.infolist() if each.filename != _CONTENTS]

    def chunks(self, member: zipfile.ZipInfo) -> Iterator[bytes]:
        return _chunks(self._zip.open(member))


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        yield from iter(partial(file.read, CHUNK_SIZE), b"")
