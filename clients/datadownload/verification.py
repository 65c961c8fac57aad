"""Checking a ZIP against the report inside it."""

import hashlib
import lzma
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO
from zipfile import BadZipFile, ZipFile

from datadownload.arguments import FilePath
from datadownload.errors import VerificationError
from datadownload.progress import OnProgress, Progress
from datadownload.report import REPORT_NAME, Report, ReportedFile, parse_report

_BLOCK_BYTES = 1024 * 1024
_PROBLEMS_NAMED = 5
_MEMBER_SIGNATURE = b"PK\x03\x04"
# zipfile lets through whatever a damaged header leads it into. RuntimeError is for a member that
# claims to be encrypted, or to have an unknown compression method.
_DAMAGE = (BadZipFile, EOFError, OSError, RuntimeError, ValueError, lzma.LZMAError, zlib.error)


def verify(path: FilePath, *, on_progress: OnProgress | None = None) -> Report:
    """Check that a ZIP holds exactly the files that its report lists, and return the report.

    Raises `VerificationError` if not. An intact ZIP may still have gaps: see `Report.complete`.
    """
    with Path(path).open("rb") as file:
        try:
            with _open_zip(file) as archive:
                report = _read_report(archive)
                problems = list(_listing_problems(archive, report))
                problems += _content_problems(archive, report, on_progress)
            if problems:
                more = len(problems) - _PROBLEMS_NAMED
                rest = f"; and {more:,} more" if more > 0 else ""
                raise VerificationError("; ".join(problems[:_PROBLEMS_NAMED]) + rest)
        except VerificationError as error:
            raise VerificationError(f"{path}: {error}") from None
    return report


def _open_zip(file: BinaryIO) -> ZipFile:
    begins_as_zip = file.read(len(_MEMBER_SIGNATURE)) == _MEMBER_SIGNATURE
    cut = VerificationError("the ZIP is cut short or its index is corrupt; download it again")
    try:
        archive = ZipFile(file)
    except _DAMAGE:
        raise (cut if begins_as_zip else VerificationError("not a ZIP file")) from None
    # When the end is gone, zipfile may find the index of a stored member, such as an .xlsx.
    if begins_as_zip and all(member.header_offset for member in archive.infolist()):
        raise cut
    return archive


def _read_report(archive: ZipFile) -> Report:
    try:
        text = archive.read(REPORT_NAME)
    except KeyError:
        raise VerificationError(f"the ZIP has no {REPORT_NAME} at its root") from None
    except _DAMAGE as error:
        raise VerificationError(_corrupt(REPORT_NAME, error)) from None
    return parse_report(text)


def _listing_problems(archive: ZipFile, report: Report) -> Iterator[str]:
    present = Counter(archive.namelist())
    listed = Counter(file.path for file in report.files)
    for name, count in listed.items():
        if name not in present:
            yield f"{name} is missing"
        if count > 1:
            yield f"{name} is in the report {count} times"
    for name, count in present.items():
        if name not in listed and name != REPORT_NAME:
            yield f"{name} is not in the report"
        if count > 1:
            yield f"{name} is in the ZIP {count} times"


def _content_problems(
    archive: ZipFile, report: Report, on_progress: OnProgress | None
) -> Iterator[str]:
    present = set(archive.namelist())
    total = sum(file.size for file in report.files)
    done = announced = 0

    def advance(size: int) -> None:
        nonlocal done, announced
        done += size
        if on_progress and (done - announced >= _BLOCK_BYTES or done == total):
            announced = done
            on_progress(Progress("verifying", done, total))

    for file in report.files:
        if file.path in present:
            try:
                _check_member(archive, file, advance)
            except VerificationError as error:
                yield str(error)


def _check_member(archive: ZipFile, file: ReportedFile, advance: Callable[[int], None]) -> None:
    # zipfile stops at the size in the index, so this also bounds what is unpacked.
    size = archive.getinfo(file.path).file_size
    if size != file.size:
        raise VerificationError(f"{file.path} has {size:,} bytes, not the {file.size:,} reported")
    digest = hashlib.sha256()
    for block in _blocks(archive, file.path):
        digest.update(block)
        advance(len(block))
    if digest.hexdigest() != file.sha256.lower():
        raise VerificationError(f"{file.path} does not match its SHA-256 in the report")


def _blocks(archive: ZipFile, name: str) -> Iterator[bytes]:
    try:
        with archive.open(name) as member:
            while block := member.read(_BLOCK_BYTES):
                yield block
    except _DAMAGE as error:
        raise VerificationError(_corrupt(name, error)) from None


def _corrupt(name: str, error: Exception) -> str:
    return f"{name} is corrupt ({str(error) or 'it ends early'})"
