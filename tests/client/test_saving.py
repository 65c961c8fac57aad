import asyncio
import os
import random

import pytest

from datadownload import AsyncClient, InvalidArgument, NotFound, Unavailable, VerificationError, v1
from tests.client.samples import in_turn, requests
from tests.gateway.scripted import stored_file

DATA = random.Random(1).randbytes(3_000_000)
OTHER = random.Random(2).randbytes(2_500_000)
LINK_LOST = (Unavailable("link lost"),)


def broken(data, ending=LINK_LOST):
    """Sends about a megabyte of what was asked for."""
    return lambda request: [*stored_file(data)(request)[:2], *ending]


@pytest.fixture
def output(tmp_path):
    return tmp_path / "file.bin"


@pytest.fixture
def part(output):
    return output.with_name("file.bin.part")


@pytest.fixture
def save(scripted_client, output):
    return lambda **options: scripted_client.documents.save_file("d", output=output, **options)


@pytest.mark.parametrize("ending", [LINK_LOST, ()], ids=["error", "early end"])
async def test_a_broken_stream_goes_on_where_it_stopped(backend, save, output, part, ending):
    backend.script["Open"] = in_turn(broken(DATA, ending), broken(DATA, ending), stored_file(DATA))
    info = await save()
    assert output.read_bytes() == DATA
    assert not part.exists()
    first, second, third = (request.read for request in requests(backend, "Open"))
    assert 0 == first.range.offset < second.range.offset < third.range.offset
    assert second.if_sha256 == third.if_sha256 == info.sha256


async def test_a_file_that_changed_meanwhile_is_never_spliced(backend, save, output):
    backend.script["Open"] = in_turn(broken(DATA), stored_file(OTHER))
    await save()
    assert output.read_bytes() == OTHER
    assert len(backend.calls) == 2


@pytest.mark.parametrize("left", [1000, len(DATA)])
async def test_what_an_earlier_run_left_is_not_fetched_again(backend, save, output, part, left):
    part.write_bytes(DATA[:left])
    backend.script["Open"] = stored_file(DATA)
    await save()
    assert output.read_bytes() == DATA
    assert all(r.read.range.offset == left or r.read.info_only for r in requests(backend, "Open"))


@pytest.mark.parametrize("left", [OTHER[:1000], DATA + b"more"], ids=["other", "longer"])
async def test_the_leftover_of_another_file_is_dropped(backend, save, output, part, left):
    part.write_bytes(left)
    backend.script["Open"] = stored_file(DATA)
    await save()
    assert output.read_bytes() == DATA


async def test_a_file_of_no_bytes_is_saved(backend, save, output):
    backend.script["Open"] = stored_file(b"")
    await save()
    assert output.read_bytes() == b""


async def test_wrong_bytes_never_replace_the_older_file(backend, save, output, part):
    output.write_bytes(b"older")
    info = v1.FileInfo(size=4, sha256="0" * 64)
    backend.script["Open"] = [v1.FileChunk(info=info, data=b"data")]
    with pytest.raises(VerificationError, match="SHA-256"):
        await save()
    assert output.read_bytes() == b"older"
    assert not part.exists()


async def test_a_refusal_leaves_nothing_behind(backend, save, tmp_path):
    backend.script["Open"] = [NotFound("gone", reason="DOCUMENT_DELETED")]
    with pytest.raises(NotFound) as refusal:
        await save()
    assert refusal.value.reason == "DOCUMENT_DELETED"
    assert not list(tmp_path.iterdir())


async def test_a_stream_that_never_gets_further_is_given_up(backend, scripted_url, output, part):
    backend.script["Open"] = lambda _: broken(DATA)(v1.OpenRequest())
    async with AsyncClient(scripted_url, retry_seconds=0.05) as client:
        with pytest.raises(Unavailable):
            await client.documents.save_file("d", output=output)
    assert not output.exists()
    assert DATA.startswith(part.read_bytes())


async def test_cancelling_ends_the_stream_and_keeps_the_part(backend, save, output, part):
    backend.script["Open"] = broken(DATA, [asyncio.Event()])
    arrived = asyncio.Event()
    saving = asyncio.create_task(save(on_progress=lambda p: p.done > 2**20 and arrived.set()))
    await arrived.wait()
    saving.cancel()
    await asyncio.wait([saving])
    await backend.last.ended.wait()
    assert not output.exists()
    assert DATA.startswith(part.read_bytes())


async def test_an_output_that_cannot_be_a_file_is_refused_first(backend, scripted_client, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for output, problem in [
        (tmp_path, "it is a folder"),
        (tmp_path / "pipe", "not a regular file"),
        (tmp_path / "absent" / "file", "No such file"),
        (tmp_path / ("x" * 253), "too long"),
    ]:
        with pytest.raises(InvalidArgument, match=problem):
            await scripted_client.documents.save_file("d", output=output)
    assert not backend.calls
