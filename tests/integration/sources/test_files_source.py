import io
import itertools
from urllib.parse import urlsplit

import pytest
from minio import Minio

from datadownload_services.sources.errors import Invalid, Rejected, SourceError

_numbers = itertools.count()


class InFolder:
    def __init__(self, root):
        self.root, self.settings = root, 'folder = "data"'
        self.put("other.txt", b"")

    def put(self, path, data):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(data)


class InBucket:
    def __init__(self, environment):
        url, key, secret = (
            environment[f"DATADOWNLOAD_S3__{name}"] for name in ("URL", "ACCESS_KEY", "SECRET_KEY")
        )
        self._bucket = f"files{next(_numbers)}"
        self._client = Minio(
            endpoint=urlsplit(url).netloc, access_key=key, secret_key=secret, secure=False
        )
        self._client.make_bucket(bucket_name=self._bucket)
        self.settings = (
            f'url = "{url}"\nbucket = "{self._bucket}"\nprefix = "fleet/"\n'
            f'access_key = "{key}"\nsecret_key = "{secret}"'
        )
        self.put("other.txt", b"")

    def put(self, path, data):
        self._client.put_object(
            bucket_name=self._bucket,
            object_name=f"fleet/{path}",
            data=io.BytesIO(data),
            length=len(data),
        )


@pytest.fixture(params=["folder", "s3"])
def place(request, tmp_path, stores):
    return (
        InFolder(tmp_path / "data") if request.param == "folder" else InBucket(stores.environment)
    )


@pytest.fixture
def connect(configure, place):
    def connect(path, kind='storage = "file"'):
        return configure(
            f'[kinds.k]\n{kind}\n[sources.share]\ntype = "files"\n{place.settings}\n'
            f'kinds.k.path = "{path}"'
        )

    return connect


async def test_a_days_file_comes_whole_and_a_day_without_one_is_empty(connect, place):
    data = bytes(range(256)) * 9000
    place.put("A/2025/03/10.log", data)
    place.put("A/2025/03/11.log.tmp", b"half")
    source = await connect("{site}/{date:%Y/%m/%d}.log")

    assert await source.file("k") == ("10.log", data)
    assert await source.file("k", date="2025-03-11") is await source.file("k", "B") is None


async def test_a_serial_is_one_name_whatever_it_holds(connect, place):
    names = {
        "..": "%2E%2E",
        "../A": "..%2FA",
        "*": "*",
        'o\'B "x"\\.': 'o\'B "x"%5C.',
        "%2F": "%252F",
    }
    place.put("2025-03-10.log", b"outside")
    place.put("by/A/2025-03-10.log", b"another site's")
    source = await connect("by/{site}/{date}.log")

    for serial, name in names.items():
        assert await source.file("k", serial) is None
        place.put(f"by/{name}/2025-03-10.log", serial.encode())
        assert await source.file("k", serial) == ("2025-03-10.log", serial.encode())


async def test_a_wildcard_lists_a_days_files(connect, place):
    for name in ("A_b.dat", "A_a.dat", "A_c.txt", "B_a.dat", "A_sub.dat/x"):
        place.put(f"2025-03-10/{name}", name.encode())
    several = await connect("{date}/{site}_*.dat", 'storage = "files"')

    [part] = await several.parts("k")

    assert [file.name for file in part.listing.files] == ["A_a.dat", "A_b.dat"]
    assert await several.file("k", file=part.listing.files[1]) == ("A_b.dat", b"A_b.dat")
    assert await several.parts("k", "*") == []
    with pytest.raises(Invalid, match="2 files match"):
        await (await connect("{date}/{site}_*.dat")).file("k")


async def test_the_csv_files_of_a_month_give_one_days_rows_in_order(connect, place):
    place.put("2025-03-a.csv", b"at,n\n2025-03-09 23:00,1\n2025-03-10 01:00,2\n")
    place.put("2025-03-b.csv", b"n,at\n3,2025-03-10 23:00\n4,2025-03-11 00:00")
    source = await connect("{date:%Y-%m}-*.csv", 'columns = { at = "time", n = "integer" }')

    assert await source.rows("k") == [("2025-03-10 01:00", 2), ("2025-03-10 23:00", 3)]
    assert await source.rows("k", date="2025-04-01") == []


async def test_a_missing_file_of_all_days_is_not_taken_for_no_data(connect):
    with pytest.raises(Invalid, match="file of all days is missing"):
        await (await connect("{site}.csv", 'columns = { at = "time" }')).rows("k")


@pytest.mark.parametrize("place", ["folder"], indirect=True)
async def test_a_share_that_is_not_mounted_is_not_taken_for_no_data(connect, place):
    source = await connect("{date}.log")
    for step in ((place.root / "other.txt").unlink, place.root.rmdir):
        step()
        with pytest.raises(SourceError) as failure:
            await source.file("k")
        assert failure.value.retryable
        assert str(place.root) not in str(failure.value)


async def test_a_missing_fixed_folder_of_the_path_is_not_taken_for_no_data(connect, place):
    source = await connect("share/logs/{site}/{date}.log")
    place.put("share/other.txt", b"")

    with pytest.raises(SourceError, match="missing or empty") as failure:
        await source.file("k")
    assert failure.value.retryable

    place.put("share/logs/B/2025-03-10.log", b"another site's")
    assert await source.file("k") is None


@pytest.mark.parametrize("place", ["s3"], indirect=True)
async def test_a_prefix_without_objects_is_not_taken_for_no_data(connect, place):
    place.settings = place.settings.replace("fleet/", "flee")

    with pytest.raises(SourceError, match="missing or empty"):
        await (await connect("{date}.log")).file("k")


async def test_a_wildcard_for_the_date_gathers_a_day_from_files_cut_in_utc(connect, place):
    place.put("A/20250309.csv", b"at,n\n2025-03-09T22:30Z,1\n2025-03-09T23:30Z,2\n")
    place.put("A/20250310.csv", b"at,n\n2025-03-10T22:30Z,3\n2025-03-10T23:30Z,4\n")
    source = await connect("{site}/*.csv", 'columns = { at = "time", n = "integer" }')

    assert [n for _, n in await source.rows("k", zone="Europe/Rome")] == [2, 3]


@pytest.mark.parametrize("place", ["s3"], indirect=True)
async def test_a_bucket_that_refuses_is_not_taken_for_no_data(connect, place):
    place.settings = place.settings.replace('secret_key = "', 'secret_key = "wrong')

    with pytest.raises(Rejected, match="SignatureDoesNotMatch"):
        await (await connect("{date}.log")).file("k")
