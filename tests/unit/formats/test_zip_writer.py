import gzip
import io
import random
import re
import shutil
import subprocess
import zipfile
import zlib
from datetime import datetime
from itertools import pairwise

import pytest

from datadownload_services.formats.zip_writer import ZipMismatch, ZipWriter, is_compressed
from datadownload_services.local import conda

MODIFIED = datetime(2026, 9, 11, 8, 15, 30)
MIB = 1 << 20
FILES = {
    "站点/日报.csv": "储能站一号,1\r\n".encode() * 5000,
    "logs/run.tar.gz": gzip.compress(b"PK\7\x08" * 100, mtime=0),
    "noise.bin": random.Random(1).randbytes(200_000),
    "empty.txt": b"",
}


def add(writer, name, data):
    writer.begin(name, size=len(data), crc32=zlib.crc32(data), compress=not is_compressed(name))
    for start in range(0, len(data), 30_000):
        writer.write(data[start : start + 30_000])
    writer.end()


def pack(files, modified=MODIFIED):
    pieces = []
    with ZipWriter(pieces.append, modified) as writer:
        for name, data in files.items():
            add(writer, name, data)
        list(writer.finish())
    return b"".join(pieces)


def run(tool, *arguments, **options):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    return subprocess.run([tool, *arguments], check=True, capture_output=True, **options).stdout


def check_with_unzip(path, count):
    run("unzip", "-tq", path)
    assert len(run("unzip", "-Z1", path).splitlines()) == count


def check_with_streaming_jar(path, count):
    with path.open("rb") as stream:
        assert len(run("jar", "t", stdin=stream).splitlines()) == count


def check_with_zipfile(path, count):
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None
        assert len(archive.namelist()) == count


READERS = [check_with_unzip, check_with_streaming_jar, check_with_zipfile]


def test_members_read_back_with_their_names_content_and_date():
    with zipfile.ZipFile(io.BytesIO(pack(FILES))) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == FILES
        assert {info.date_time for info in archive.infolist()} == {(2026, 9, 11, 8, 15, 30)}
        assert archive.getinfo("站点/日报.csv").flag_bits & 0x800


def test_only_what_was_asked_for_is_compressed_and_stored_members_have_no_descriptor():
    with zipfile.ZipFile(io.BytesIO(pack(FILES))) as archive:
        text, packed = archive.getinfo("站点/日报.csv"), archive.getinfo("logs/run.tar.gz")
    assert text.compress_size < text.file_size / 10
    assert packed.compress_type == zipfile.ZIP_STORED
    assert not packed.flag_bits & 8


@pytest.mark.parametrize("check", READERS)
def test_every_reader_accepts_stored_deflated_and_empty_members(tmp_path, check):
    path = tmp_path / "a.zip"
    path.write_bytes(pack(FILES))
    check(path, len(FILES))


@pytest.fixture(scope="module")
def many_files(tmp_path_factory):
    path = tmp_path_factory.mktemp("zip") / "many.zip"
    with path.open("wb") as out, ZipWriter(out.write, MODIFIED) as writer:
        for number in range(65_537):
            add(writer, f"{number}.gz", b"x")
        positions = [out.tell(), *(out.tell() for _ in writer.finish())]
    return path, positions


@pytest.mark.parametrize("check", READERS)
def test_every_reader_accepts_65537_files(many_files, check):
    check(many_files[0], 65_537)


def test_the_directory_is_written_a_mebibyte_at_a_time(many_files):
    path, positions = many_files
    assert max(b - a for a, b in pairwise(positions)) == MIB
    assert positions[-1] == path.stat().st_size


def test_a_zip_without_members_is_valid():
    assert zipfile.ZipFile(io.BytesIO(pack({}))).namelist() == []


def test_the_same_input_gives_the_same_bytes():
    assert pack(FILES) == pack(FILES)


@pytest.mark.parametrize(("year", "stored"), [(1970, 1980), (2200, 2107)])
def test_a_date_that_zip_cannot_hold_becomes_the_nearest(year, stored):
    data = pack({"a": b"a"}, datetime(year, 6, 1))
    assert zipfile.ZipFile(io.BytesIO(data)).getinfo("a").date_time[0] == stored


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("written", [b"ab", b"abcd", b"abd"])
def test_data_that_differs_from_the_announcement_is_refused_for_good(written, compress):
    with ZipWriter(lambda _: None, MODIFIED) as writer:
        writer.begin("a.txt", size=3, crc32=zlib.crc32(b"abc"), compress=compress)
        writer.write(written)
        with pytest.raises(ZipMismatch, match=r"a\.txt should have 3 bytes"):
            writer.end()
        with pytest.raises(RuntimeError, match="has not ended"):
            list(writer.finish())


def test_leaving_without_finishing_does_not_complete_the_zip():
    out = io.BytesIO()
    with ZipWriter(out.write, MODIFIED) as writer:
        add(writer, "a.txt", b"a")
    assert not zipfile.is_zipfile(out)


def test_data_outside_a_member_is_refused():
    with ZipWriter(lambda _: None, MODIFIED) as writer, pytest.raises(RuntimeError, match="begin"):
        writer.write(b"a")


def test_a_path_too_long_for_zip_is_refused():
    with pytest.raises(ValueError, match="65,535 bytes"):
        pack({"a/" * 40_000: b""})


def test_compressed_files_are_known_by_extension():
    assert all(map(is_compressed, ["a.xlsx", "d/a.TAR.GZ", "a.zip", "a.png", "a.parquet"]))
    assert not any(map(is_compressed, ["a.csv", "a.tar", "gz", "a.gz/b", "a.html"]))


def write_huge(path, size, compress, password=""):
    """Zeros, and then a small file."""
    zeros = bytes(MIB)
    chunks = [zeros] * (size // MIB) + [zeros[: size % MIB]]
    crc32 = 0
    for chunk in chunks:
        crc32 = zlib.crc32(chunk, crc32)
    with path.open("wb") as out:

        def write_sparsely(data):
            return out.seek(MIB, io.SEEK_CUR) if data is zeros else out.write(data)

        with ZipWriter(write_sparsely, MODIFIED, password) as writer:
            writer.begin("huge.bin", size=size, crc32=crc32, compress=compress)
            for chunk in chunks:
                writer.write(chunk)
            writer.end()
            add(writer, "small.txt", b"small")
            list(writer.finish())


HUGE = [(4198 * MIB, False), (4198 * MIB, True), (2**32 - 1, True)]


@pytest.mark.large
@pytest.mark.timeout(900)
@pytest.mark.parametrize(("size", "compress"), HUGE)
def test_every_reader_accepts_a_huge_file_followed_by_a_small_one(tmp_path, size, compress):
    write_huge(path := tmp_path / "huge.zip", size, compress)
    for check in READERS:
        check(path, 2)


@pytest.mark.large
@pytest.mark.timeout(900)
@pytest.mark.parametrize(("size", "compress"), HUGE)
async def test_7_zip_accepts_them_encrypted(tmp_path, size, compress):
    write_huge(path := tmp_path / "huge.zip", size, compress, "a password")
    tested = run(await conda.tool(conda.SEVEN_ZIP, "7zz"), "t", "-pa password", path)
    path.unlink()
    assert re.search(rb"Files: 2\nSize: +%d\n" % (size + len(b"small")), tested)
