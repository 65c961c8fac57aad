import gzip
import io
import random
import shutil
import subprocess
import tarfile
import tracemalloc
import zlib
from datetime import UTC, datetime

import pytest

from datadownload_services.formats.tar_reader import (
    ArchiveDamaged,
    ArchiveError,
    ArchiveTooLarge,
    Limits,
    Member,
    MemberNotAFile,
    MemberNotFound,
    MemberType,
    NotAnArchive,
    list_members,
    read_member,
)

LIMITS = Limits(members=10_000, unpacked_bytes=1 << 30)
FORMATS = {"ustar": tarfile.USTAR_FORMAT, "gnu": tarfile.GNU_FORMAT, "pax": tarfile.PAX_FORMAT}
END = bytes(1024)
NOISE = {name: random.Random(name).randbytes(2048) for name in "abc"}


class Source:
    """Offers only `read`, and returns less than is asked for, as a network stream may."""

    def __init__(self, data, most=1000):
        self._file = io.BytesIO(data)
        self._most = most

    def read(self, size):
        return self._file.read(min(size, self._most))


def entry(name, data=b"", *, style="gnu", encoding="utf-8", **fields):
    info = tarfile.TarInfo(name)
    info.size = len(data)
    for field, value in fields.items():
        setattr(info, field, value)
    return info.tobuf(FORMATS[style], encoding) + data + bytes(-len(data) % 512)


def archive(*entries):
    return gzip.compress(b"".join(entries) + END, 1)


def listing(data, encoding="utf-8", limits=LIMITS):
    return list(list_members(Source(data), encoding=encoding, limits=limits))


def paths(data, **options):
    return [member.path for member in listing(data, **options)]


def read(data, path, encoding="utf-8", limits=LIMITS):
    return b"".join(read_member(Source(data), path, encoding=encoding, limits=limits))


def paths_before_damage(data):
    found = []
    with pytest.raises(ArchiveDamaged, match="the archive is damaged"):
        found.extend(m.path for m in list_members(Source(data), encoding="utf-8", limits=LIMITS))
    return found


THREE = b"".join(entry(name, data) for name, data in NOISE.items())
THIRD_HEADER = len(THREE) // 3 * 2


@pytest.mark.parametrize("style", FORMATS)
def test_members_are_listed_with_type_size_time_and_target(style):
    moment = datetime(2026, 9, 11, tzinfo=UTC)
    shared = {"style": style, "mtime": int(moment.timestamp())}
    data = archive(
        entry("./", type=tarfile.DIRTYPE, **shared),
        entry("./log/", type=tarfile.DIRTYPE, **shared),
        entry("./log/a.txt", b"hello", **shared),
        entry("/dangling", type=tarfile.SYMTYPE, linkname="../gone", **shared),
        entry("pipe", type=tarfile.FIFOTYPE, **shared),
    )
    assert listing(data) == [
        Member("log", MemberType.FOLDER, 0, moment, ""),
        Member("log/a.txt", MemberType.FILE, 5, moment, ""),
        Member("dangling", MemberType.LINK, 0, moment, "../gone"),
        Member("pipe", MemberType.OTHER, 0, moment, ""),
    ]


@pytest.mark.parametrize("asked", ["log/a.txt", "./log/a.txt", "/log//a.txt"])
def test_a_member_is_found_however_its_path_is_spelled(asked):
    assert read(archive(entry("./log/a.txt", b"hello")), asked) == b"hello"


@pytest.mark.parametrize("style", FORMATS)
def test_a_long_name_is_whole_and_applies_to_one_member(style):
    name = "站" * 40 + "/" + "b" * 90
    data = archive(entry(name, b"x", style=style), entry("next", style=style))
    assert paths(data) == [name, "next"]
    assert read(data, name) == b"x"


@pytest.mark.parametrize("style", ["gnu", "pax"])
def test_a_long_link_target_is_whole(style):
    data = archive(entry("link", type=tarfile.SYMTYPE, linkname="t" * 300, style=style))
    assert listing(data)[0].link_target == "t" * 300


@pytest.mark.parametrize("style", FORMATS)
def test_a_gbk_name_is_readable_under_the_setting_and_escaped_without_it(style):
    name = "储能.log".encode("gbk").decode(errors="surrogateescape")
    data = archive(entry(name, b"x", style=style))
    assert paths(data, encoding="gbk") == ["储能.log"]
    assert read(data, "储能.log", encoding="gbk") == b"x"
    assert paths(data) == [r"\xb4\xa2\xc4\xdc.log"]
    assert read(data, r"\xb4\xa2\xc4\xdc.log") == b"x"


def test_a_pax_name_is_utf8_whatever_the_setting():
    assert paths(archive(entry("储能.log", style="pax")), encoding="gbk") == ["储能.log"]


def test_an_escaped_name_is_not_confused_with_one_that_looks_like_it():
    data = archive(entry("\udcb4", b"1"), entry(r"\xb4", b"2"), entry(r"\x5cxb4", b"3"))
    assert [read(data, path) for path in paths(data)] == [b"1", b"2", b"3"]


def test_pax_overrides_the_size_and_time_and_a_global_header_is_no_member():
    fields = {"size": "5", "mtime": "1.5"}
    data = archive(
        tarfile.TarInfo.create_pax_global_header({"comment": "x"}),
        entry("a", b"hello", style="pax", size=0, pax_headers=fields),
    )
    moment = datetime(1970, 1, 1, 0, 0, 1, 500_000, UTC)
    assert listing(data) == [Member("a", MemberType.FILE, 5, moment, "")]


@pytest.mark.parametrize("style", ["gnu", "pax"])
def test_an_impossible_time_is_unknown_and_one_before_1970_is_kept(style):
    data = archive(entry("a", mtime=2**70, style=style), entry("b", mtime=-86_400, style=style))
    assert [m.modified for m in listing(data)] == [None, datetime(1969, 12, 31, tzinfo=UTC)]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        (tarfile.SYMTYPE, "links are not followed"),
        (tarfile.LNKTYPE, "links are not followed"),
        (tarfile.DIRTYPE, "is a folder"),
        (tarfile.CHRTYPE, "special"),
    ],
)
def test_only_a_file_can_be_read(flag, message):
    with pytest.raises(MemberNotAFile, match=message):
        read(archive(entry("a", b"x"), entry("b", type=flag, linkname="a")), "b")


@pytest.mark.skipif(not shutil.which("tar"), reason="tar is not installed")
@pytest.mark.parametrize("style", ["gnu", "posix"])
def test_a_sparse_file_is_listed_and_does_not_hide_the_next(tmp_path, style):
    with (tmp_path / "sparse").open("wb") as file:
        for hole in range(40):
            file.seek(hole << 16)
            file.write(b"x")
    (tmp_path / "next").write_bytes(b"next")
    command = ["tar", "-czSf", "-", f"--format={style}", "sparse", "next"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True)
    if result.returncode:
        pytest.skip("this tar does not write sparse files")
    assert paths(result.stdout) == ["sparse", "next"]
    assert read(result.stdout, "next") == b"next"


def test_a_missing_member_is_named():
    with pytest.raises(MemberNotFound, match="'nope'"):
        read(archive(THREE), "nope")


def test_content_comes_in_chunks_of_at_most_a_mebibyte():
    source = Source(archive(entry("big", bytes((2 << 20) + 1))))
    chunks = read_member(source, "big", encoding="utf-8", limits=LIMITS)
    assert [len(chunk) for chunk in chunks] == [1 << 20, 1 << 20, 1]


def test_members_before_a_cut_are_readable_and_the_damage_is_reported():
    data = archive(THREE)[:-1000]
    assert paths_before_damage(data) == ["a", "b", "c"]
    assert [read(data, name) for name in "ab"] == [NOISE["a"], NOISE["b"]]
    for name in ("c", "later"):
        with pytest.raises(ArchiveDamaged, match="cut short"):
            read(data, name)


def test_members_just_before_corrupt_data_are_readable():
    deflater = zlib.compressobj(wbits=31)
    data = deflater.compress(THREE[: THIRD_HEADER + 600]) + deflater.flush(zlib.Z_FULL_FLUSH)
    data += b"\xff" * 100
    assert paths_before_damage(data) == ["a", "b", "c"]
    assert read(data, "b") == NOISE["b"]


def test_a_cut_at_any_byte_is_damage():
    data = archive(entry("a", b"hello"), entry("b" * 120, b"world"))
    for length in range(2, len(data)):
        paths_before_damage(data[:length])


@pytest.mark.parametrize(
    ("length", "found"), [(THIRD_HEADER, "ab"), (THIRD_HEADER + 100, "ab"), (len(THREE), "abc")]
)
def test_a_tar_that_was_cut_before_it_was_compressed_is_damage(length, found):
    assert paths_before_damage(gzip.compress(THREE[:length])) == list(found)


@pytest.mark.parametrize("junk", [b"junk", bytes(512)], ids=["overwritten", "wiped"])
def test_a_corrupt_header_is_damage_and_not_the_end(junk):
    data = archive(THREE[:THIRD_HEADER], junk, THREE[THIRD_HEADER + len(junk) :])
    assert paths_before_damage(data) == ["a", "b"]


@pytest.mark.parametrize("record", [b"0 a=b\n", b"99 a=b\n", b"junk", b"11 size=-1\n"])
def test_a_corrupt_pax_record_is_damage(record):
    assert paths_before_damage(archive(entry("x", record, type=tarfile.XHDTYPE), THREE)) == []


def test_a_wrong_gzip_checksum_is_damage():
    data = bytearray(gzip.compress(THREE + bytes(10_240)))
    data[-6] ^= 1
    assert paths_before_damage(data) == ["a", "b", "c"]


def test_concatenated_gzip_streams_and_trailing_padding_are_one_archive():
    data = gzip.compress(THREE[:700]) + gzip.compress(b"") + archive(THREE[700:]) + bytes(99)
    assert paths(data) == ["a", "b", "c"]
    assert len(list(list_members(Source(data, most=1), encoding="utf-8", limits=LIMITS))) == 3


def test_an_archive_may_be_empty():
    assert listing(archive()) == []


@pytest.mark.parametrize(
    "data",
    [b"", b"PK\3\4", THREE + END, gzip.compress(b""), gzip.compress(b"a log line\n" * 99)],
    ids=["empty", "zip", "plain tar", "gzip of nothing", "gzip of text"],
)
def test_other_files_are_not_archives(data):
    with pytest.raises(NotAnArchive):
        listing(data)


def test_limits_allow_exactly_what_they_state():
    assert len(listing(archive(THREE), limits=Limits(3, 6144))) == 3
    with pytest.raises(ArchiveTooLarge, match="more than 2 members"):
        listing(archive(THREE), limits=Limits(2, 6144))
    with pytest.raises(ArchiveTooLarge, match="more than 6,143 bytes"):
        read(archive(THREE), "c", limits=Limits(3, 6143))


@pytest.mark.parametrize("flag", [tarfile.REGTYPE, tarfile.XHDTYPE, tarfile.GNUTYPE_LONGNAME])
def test_a_huge_size_is_refused_from_the_header_alone(flag):
    with pytest.raises(ArchiveTooLarge):
        listing(gzip.compress(entry("bomb", type=flag, size=1 << 40)))


def test_a_huge_name_is_refused():
    with pytest.raises(ArchiveTooLarge, match="name"):
        listing(archive(entry("n" * 100_000)))


@pytest.mark.parametrize(
    "filler",
    [bytes(1 << 20), entry("x", bytes(1 << 20), type=tarfile.XHDTYPE)],
    ids=["padding", "headers"],
)
def test_endless_padding_or_headers_do_not_escape_the_limit(filler):
    with pytest.raises(ArchiveTooLarge):
        listing(archive(entry("a"), filler * 6), limits=Limits(10, 1000))


@pytest.mark.parametrize("error", [OSError("reset"), EOFError(), zlib.error("theirs")], ids=repr)
@pytest.mark.parametrize("length", [0, 3000])
def test_an_error_of_the_source_passes_through(error, length):
    class Failing(Source):
        def read(self, size):
            if data := super().read(size):
                return data
            raise error

    with pytest.raises(type(error)) as raised:
        list(list_members(Failing(archive(THREE)[:length]), encoding="utf-8", limits=LIMITS))
    assert raised.value is error
    assert not isinstance(raised.value, ArchiveError)


def test_memory_does_not_grow_with_the_members():
    source = Source(archive(entry("a") * 5000))
    tracemalloc.start()
    try:
        count = sum(1 for _ in list_members(source, encoding="utf-8", limits=LIMITS))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert count == 5000
    assert peak < 300_000
