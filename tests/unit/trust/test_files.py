import gzip
import io
import random
import zipfile

import openpyxl
import pytest

from datadownload import v1
from datadownload_services.trust.files import FileCheck
from datadownload_services.trust.refusal import Refusal
from tests.support.content import tar_gz

NOISE = random.Random(0).randbytes(40_000)
TAR_GZ = tar_gz({"a.log": NOISE, "b.log": NOISE[::-1]})
ERROR = b'{"error": "token abc has expired"}'


def zipped(**members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return packed.getvalue()


def workbook():
    saved = io.BytesIO()
    openpyxl.Workbook().save(saved)
    return saved.getvalue()


def is_damaged(name, data, size=1 << 20, most_bytes=1 << 30, **rules):
    check = FileCheck(name, v1.DayRules(**rules), most_bytes)
    for start in range(0, len(data), size):
        check.add(data[start : start + size])
    return check.is_damaged()


@pytest.mark.parametrize("size", [7, 1 << 20])
@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.tar.gz", TAR_GZ),
        ("a.TGZ", TAR_GZ + bytes(100)),
        ("a.tar.gz", tar_gz({})),
        ("a.log.gz", gzip.compress(b"one") + gzip.compress(bytes(5 << 20))),
        ("a.zip", zipped(a=NOISE)),
        ("a.zip", zipped()),
        ("a.xlsx", workbook()),
        ("a.log", ERROR),
    ],
    ids=range(8),
)
def test_a_whole_file_passes_however_it_arrives(name, data, size):
    assert not is_damaged(name, data, size)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.tar.gz", TAR_GZ[:50_000]),
        ("a.tar.gz", TAR_GZ[:-3]),
        ("a.tar.gz", TAR_GZ[:30_000] + bytes(10) + TAR_GZ[30_010:]),
        ("a.tar.gz", gzip.compress(gzip.decompress(TAR_GZ)[:51_200])),
        ("a.gz", gzip.compress(b"one") + gzip.compress(NOISE)[:500]),
        ("a.zip", zipped(a=NOISE)[:-30]),
        ("a.zip", zipped(inner=zipped(a=b"x"), b=NOISE)[:2000]),
        ("a.xlsx", workbook()[:2000]),
    ],
    ids=range(8),
)
def test_an_archive_that_breaks_off_is_damaged(name, data):
    assert is_damaged(name, data)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        *((name, ERROR) for name in ("a.tar.gz", "a.gz", "a.zip", "a.xlsx")),
        ("a.tar.gz", gzip.compress(ERROR)),
        ("a.tar.gz", gzip.decompress(TAR_GZ)),
        ("a.xlsx", zipped(a=b"x")),
    ],
    ids=range(7),
)
def test_a_file_that_is_not_what_its_name_says_is_refused_without_its_text(name, data):
    with pytest.raises(Refusal, match=f"^{name} is not a {name[1:]} file") as refusal:
        is_damaged(name, data)

    assert "abc" not in str(refusal.value)


def test_the_request_names_a_file_that_the_reply_does_not():
    assert not is_damaged("day.csv", b"a,b", file_name="/logs.zip")
    with pytest.raises(Refusal, match="but JSON"):
        is_damaged("logs", ERROR, file_name="/logs.zip")


def test_unpacking_stops_at_the_limit():
    bomb = gzip.compress(bytes(50 << 20))

    assert not is_damaged("a.gz", bomb[:-100], most_bytes=1 << 20)
